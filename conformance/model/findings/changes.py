"""What a repair did to a file, and on which inputs it must therefore still give the same."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Spared:
    """The inputs that a fault does not touch."""

    padding: Literal["any", "right", "none"] = "any"
    longest: int = 2**31


ALL_INPUTS, NO_INPUTS = Spared(), Spared(longest=0)


@dataclass(frozen=True)
class Change:
    text: str
    spared: Spared
