"""The sweep: hard inputs at the shapes by which kernels choose their path.

design.txt lists its cases, and tools/sweep_design.py says how they were chosen.
"""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..case import Case
from .points import HIDINGS, Point

DESIGN = Path(__file__).with_name("design.txt")


class Tiers(NamedTuple):
    pairs: list[Case]
    """Between them, these have every pair of levels."""
    rest: list[Case]


@cache
def tiers() -> Tiers:
    parts = DESIGN.read_text(encoding="ascii").split("\n\n")
    return Tiers(*([Point.named(name).case() for name in part.split()] for part in parts))


def hidden_otherwise(
    case: Case, instead: Mapping[str, tuple[str, ...]], lacks: frozenset[str]
) -> Case:
    """At the same shape, so that the design keeps its strength. The name decides between ways."""
    point = Point.named(case.name)
    if point.hiding not in instead:
        return case
    others = (replace(point, hiding=hiding) for hiding in instead[point.hiding])
    possible = [p for p in others if p.is_possible and not HIDINGS[p.hiding][0].features & lacks]
    if not possible:
        return replace(point, hiding="ends").case()
    return possible[zlib.crc32(case.name.encode()) % len(possible)].case()
