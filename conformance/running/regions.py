"""Where a failure of the sweep lies, found by varying one thing at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...spec.sweep.levels import FACTORS, Factor
from ...spec.sweep.points import HIDINGS, PREFIX, Point
from ..judging import layouts
from ..plan.checks import Check, check_like
from ..results.result import Result

Run = Callable[[list[Check]], list[Result]]

_MOST_REGIONS, _MOST_OF_A_CAUSE = 8, 3
_TOO_DEAR = ("crash", "load-crash", "time-out", "not-run")
"""Each neighbour would cost a new process."""
_PLAIN = 10
"""An error of fewer bounds comes and goes by chance, so its neighbours say nothing."""


@dataclass(frozen=True)
class Region:
    failing: dict[Factor, list[Any]]
    passing: dict[Factor, list[Any]]
    """The levels of each factor, with the others as in one failure."""

    def holds(self, point: Point) -> bool:
        return all(factor.of(point) not in levels for factor, levels in self.passing.items())

    def in_words(self, is_the_only_one: bool) -> str:
        parts = [_in_words(f, self.failing[f], self.passing[f]) for f in FACTORS if self.passing[f]]
        if not parts:
            return "at every size and kind of mask that was compared"
        start = "only with " if is_the_only_one else "with "
        return start + ", and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def with_regions(failures: Sequence[tuple[Check, Result]], run: Run) -> list[Result]:
    """Those of the failures for which a region is found."""
    regions: dict[object, list[Region]] = {}
    located, searches = [], 0
    for check, failure in sorted(failures, key=lambda each: _cost(each[0])):
        if not check.case.startswith(PREFIX) or failure.cause in _TOO_DEAR:
            continue
        if failure.ratio and failure.ratio < _PLAIN:
            continue
        point, known = Point.named(check.case), regions.setdefault(failure.diagnosis, [])
        region = next((region for region in known if region.holds(point)), None)
        if not region and searches < _MOST_REGIONS and len(known) < _MOST_OF_A_CAUSE:
            searches += 1
            known.append(region := _search(check, failure, run))
        if region:
            located.append((failure, region))
    return [
        replace(failure, region=region.in_words(len(regions[failure.diagnosis]) == 1))
        for failure, region in located
    ]


def _cost(check: Check) -> tuple[bool, int]:
    """Float32 shows a fault most surely, and a small case has the most neighbours."""
    if not check.case.startswith(PREFIX):
        return True, 0
    shape = Point.named(check.case).shape
    return check.place.dtype != "float32", shape.batch * shape.heads * shape.keys * shape.head_size


def _search(check: Check, failure: Result, run: Run) -> Region:
    point, laid_out = Point.named(check.case), layouts.parsed(failure.ran.get("layout", ""))
    neighbours = [
        (factor, other, found._replace(layouts=laid_out, is_a_probe=True))
        for factor in FACTORS
        for other in factor.neighbours(point)
        if (found := check_like(check, other.case()))
    ]
    region = Region({factor: [factor.of(point)] for factor in FACTORS}, {f: [] for f in FACTORS})
    results = run([neighbour for _, _, neighbour in neighbours])
    for (factor, other, _), result in zip(neighbours, results, strict=True):
        if result.failed and result.compared == failure.compared:
            region.failing[factor].append(factor.of(other))
        elif result.compared and not _hides_most_keys(factor, other):
            region.passing[factor].append(factor.of(other))
    return region


def _hides_most_keys(factor: Factor, point: Point) -> bool:
    """A diagonal from the top left leaves few queries so few keys that little could show."""
    is_short = point.shape.queries < point.shape.keys
    return factor.name == "hiding" and point.hiding == "causal" and is_short


def _in_words(factor: Factor, failing: list[Any], passing: list[Any]) -> str:
    failing = sorted(failing)
    if factor.name == "scale":
        return "a given scale" if failing[0] else "the default scale"
    if factor.name == "hiding":
        if len(failing) > 2 * len(passing):
            return f"anything but {_either([HIDINGS[name][1] for name in passing])}"
        return _either([HIDINGS[name][1] for name in HIDINGS if name in failing])
    if factor.name == "head size":
        sizes = [str(key) if key == value else f"{key} ({value} in V)" for key, value in failing]
        return f"a head size of {_either(sizes)}"
    if factor.name == "heads":
        if all(heads == shared for heads, shared in passing) and len(failing) > 1:
            return "grouped heads"
        ratios = (f"{heads} on {shared}" for heads, shared in failing)
        return f"{_either(list(ratios))} heads"
    counts = _either([f"{count:,}" for count in failing])
    if len(failing) > 1 and max(passing) < failing[0]:
        counts = f"{failing[0]:,} or more"
    elif len(failing) > 1 and min(passing) > failing[-1]:
        counts = f"up to {failing[-1]:,}"
    if factor.name == "batch":
        return f"a batch of {counts}"
    return "one query" if (factor.name, failing) == ("queries", [1]) else f"{counts} {factor.name}"


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))
