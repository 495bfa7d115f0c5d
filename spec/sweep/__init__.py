"""The sweep: hard inputs at the shapes by which kernels choose their path.

design.txt lists its cases, and tools/sweep_design.py says how they were chosen.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..case import Case
from .points import Point

DESIGN = Path(__file__).with_name("design.txt")


class Tiers(NamedTuple):
    pairs: list[Case]
    """Between them, these have every pair of levels."""
    rest: list[Case]


@cache
def tiers() -> Tiers:
    parts = DESIGN.read_text(encoding="ascii").split("\n\n")
    return Tiers(*([Point.named(name).case() for name in part.split()] for part in parts))
