"""Results that belong together in a report."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import TypeVar

from ...spec.catalogue import find_case
from ...spec.shapes import Shape
from ..results.result import Result, Status
from .effects import Effect, effect_of
from .snippets import snippet_for
from .wording import joined

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
Matrix = tuple[list[str], dict[str, dict[str, Counter[Status]]]]
"""The column names, and for each row the counts of statuses in each column."""


@dataclass(frozen=True)
class Group:
    """Results of which one thing is to be said."""

    label: str
    """Their status, or how they changed."""
    title: str
    results: list[Result]

    @cached_property
    def example(self) -> Result:
        """The first designed case, or else the smallest of the sweep."""
        return min(self.results, key=_size_in_the_sweep)

    @property
    def where(self) -> str:
        subjects = joined(result.file or result.route for result in self.results)
        runtimes = joined(result.runtime for result in self.results)
        return f"{subjects} on {runtimes}, in {joined(result.dtype for result in self.results)}"

    @property
    def regions(self) -> list[str]:
        """The commonest first."""
        counts = Counter(result.region for result in self.results if result.region)
        return [region for region, _ in counts.most_common()]

    @cached_property
    def effect(self) -> Effect | None:
        """The gravest. A model's causes say for themselves what they do."""
        of_cases = (r for r in self.results if r.deviates and not r.is_of_a_model)
        return min(set(map(effect_of, of_cases)), key=lambda effect: effect.rank, default=None)

    @property
    def snippet(self) -> str:
        return snippet_for(self.example.remedy)


def _size_in_the_sweep(result: Result) -> int:
    case = find_case(result.case) if "sweep" in result.tags else None
    return math.prod(astuple(Shape.of(case.sizes))) if case else 0


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return dict(found)


def by_cause(results: Iterable[Result], label: str = "") -> list[Group]:
    """New failures first, then the gravest, then the commonest. Each model has its own groups."""
    found = grouped(results, lambda r: (r.status, r.cause, r.diagnosis, r.file)).values()
    groups = [Group(label or rs[0].status, rs[0].diagnosis or rs[0].status, rs) for rs in found]
    return sorted(groups, key=_urgency)


def _urgency(group: Group) -> tuple[bool, int, int]:
    gravity = group.effect.rank if group.effect else 0
    return not group.results[0].failed, gravity, -len(group.results)


def matrix(
    results: Iterable[Result], row: Callable[[Result], str], column: Callable[[Result], str]
) -> Matrix:
    columns: dict[str, None] = {}
    rows: dict[str, dict[str, Counter[Status]]] = defaultdict(lambda: defaultdict(Counter))
    for result in results:
        columns[name := column(result)] = None
        rows[row(result)][name][result.status] += 1
    return list(columns), dict(rows)


def family(result: Result) -> str:
    return result.tags[0] if result.tags else result.case
