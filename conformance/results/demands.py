"""What the user asked for by name. Each such thing is owed a comparison."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import product
from typing import Generic, Protocol, TypeVar

from .ids import CheckId, Place, is_selected


class Tagged(Protocol):
    """A planned check, or a result."""

    @property
    def check_id(self) -> CheckId: ...

    @property
    def tags(self) -> tuple[str, ...]: ...


T = TypeVar("T", bound=Tagged)


@dataclass(frozen=True)
class Demand:
    """The checks that fit all its fields. An empty field fits any."""

    runtime: str = ""
    route: str = ""
    dtype: str = ""
    pattern: str = ""
    tag: str = ""

    def covers_place(self, place: Place) -> bool:
        return (
            (not self.runtime or place.runtime.answers_to(self.runtime))
            and (not self.route or place.route.answers_to(self.route))
            and self.dtype in ("", place.dtype)
        )

    def covers_case(self, item: Tagged) -> bool:
        if self.tag and self.tag not in item.tags:
            return False
        return not self.pattern or is_selected(item.check_id, item.tags, self.pattern)

    def includes(self, other: "Demand") -> bool:
        pairs = zip(astuple(self), astuple(other), strict=True)
        return all(mine in ("", theirs) for mine, theirs in pairs)

    def __str__(self) -> str:
        parts = (
            ("for the {} checks", self.tag),
            ("for -k {}", self.pattern),
            ("by route {}", self.route),
            ("in {}", self.dtype),
            ("on {}", self.runtime),
        )
        return " ".join(words.format(name) for words, name in parts if name)


class ByPlace(Generic[T]):
    """Checks or results, arranged so that those of a demand are quick to find."""

    def __init__(self, items: Iterable[T]) -> None:
        self.places: dict[Place, list[T]] = defaultdict(list)
        for item in items:
            self.places[item.check_id.place].append(item)

    def of(self, demand: Demand) -> Iterator[T]:
        for place, items in self.places.items():
            if demand.covers_place(place):
                yield from filter(demand.covers_case, items)

    def has(self, demand: Demand) -> bool:
        return next(self.of(demand), None) is not None


@dataclass(frozen=True)
class Names:
    """What was asked for, by kind."""

    runtimes: Sequence[str] = ()
    routes: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    patterns: Sequence[str] = ()
    tags: Sequence[str] = ()
    """Of the checks that an option adds, as `--grad` and `--long` do."""

    def one_by_one(self) -> list[Demand]:
        """Each name but the tags, which need not select anything."""
        return [
            *(Demand(runtime=name) for name in self.runtimes),
            *(Demand(route=name) for name in self.routes),
            *(Demand(dtype=name) for name in self.dtypes),
            *(Demand(pattern=name) for name in self.patterns),
        ]

    def demands(self, checks: ByPlace[T]) -> tuple[Demand, ...]:
        """Each combination of names that has checks.

        So a run passes only if every narrower run, with one name of each kind, would pass too.
        """
        # Every check fits a pattern that is the only one.
        names = self if len(self.patterns) > 1 else replace(self, patterns=())
        kinds = (names.runtimes, names.routes, names.dtypes, names.patterns, ["", *names.tags])
        combinations = product(*(dict.fromkeys(kind or [""]) for kind in kinds))
        return tuple(filter(checks.has, (Demand(*each) for each in combinations)))
