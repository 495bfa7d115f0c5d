"""What the user selects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...exporters.registry import ROUTE_CHOICES
from ...runners.registry import runtimes
from ...spec.dtypes import PRECISIONS
from ..errors import UsageError, require_known
from ..results.demands import Names


@dataclass(frozen=True)
class Selection:
    """Empty tuples select the defaults: every runtime and route, and three dtypes."""

    patterns: tuple[str, ...] = ()
    runtimes: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    long: bool = False
    grad: bool | None = None
    """Whether the gradients are asked for or left out. None takes them where there are any."""
    shard: tuple[int, int] = (1, 1)
    all_engines: bool = False
    """Whether a runtime that builds engines gets every check, though no pattern asks for it."""

    def __post_init__(self) -> None:
        if self.runtimes:  # Listing them loads every plug-in.
            require_known("runtime", self.runtimes, runtimes())
        require_known("route", self.routes, ROUTE_CHOICES)
        require_known("dtype", self.dtypes, PRECISIONS)
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise UsageError(f"a shard is (I, N) with I from 1 to N, not {self.shard}")

    @property
    def names(self) -> Names:
        tags = [tag for tag, asked in (("grad", self.grad), ("long", self.long)) if asked]
        return Names(self.runtimes, self.routes, self.dtypes, self.patterns, tags)

    def as_document(self) -> dict[str, Any]:
        """For the results file."""
        return {
            "pattern": self.patterns[0] if len(self.patterns) == 1 else [*self.patterns] or None,
            "runtimes": sorted(self.runtimes),
            "routes": sorted(self.routes),
            "dtypes": sorted(self.dtypes),
            "long": self.long,
            **({"all_engines": True} if self.all_engines else {}),
        }


def listed(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """One name or several, as Python callers give them."""
    several = [names] if isinstance(names, str) else names or ()
    return tuple(dict.fromkeys(several))


def parse_shard(text: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", "1/1" if text is None else text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, such as 1/4, not {text!r}")
    return int(found[1]), int(found[2])
