"""A cause, and the place in the graph where it shows."""

from collections.abc import Iterable
from dataclasses import dataclass

from .causes import Cause


@dataclass(frozen=True)
class NodeName:
    operator: str
    name: str | None
    module: str = ""
    """The PyTorch module, if the exporter recorded one."""

    def __str__(self) -> str:
        inside = f" in {self.module}" if self.module else ""
        return f"{self.operator} {self.name!r}{inside}"


@dataclass(frozen=True)
class SiteName:
    number: int
    count: int
    node: NodeName

    def __str__(self) -> str:
        return f"site {self.number} of {self.count}, {self.node}"


@dataclass(frozen=True)
class PartOfSite:
    node: NodeName
    site: SiteName

    def __str__(self) -> str:
        return f"{self.node}, part of {self.site}"


@dataclass(frozen=True)
class CastAfter:
    """A cast's own name says little, so the node that feeds it is named too."""

    node: NodeName
    source: NodeName

    def __str__(self) -> str:
        return f"{self.node}, the cast after {self.source}"


@dataclass(frozen=True)
class Onset:
    """The inputs on which a file differs from its original. A length of 0 is not known."""

    agrees_at: int = 0
    differs_at: int = 0
    only: str = ""

    def __str__(self) -> str:
        parts = [f"only {self.only}"] if self.only else []
        if self.agrees_at > 1:
            parts.append(f"agrees up to {self.agrees_at:,} tokens")
        if self.differs_at and (self.agrees_at <= 1 or self.differs_at > self.agrees_at + 1):
            parts.append(f"differs at a length of {self.differs_at:,}")
        return "; ".join(parts)


@dataclass(frozen=True)
class Parting:
    """Where a file parts from its original."""

    place: SiteName | str
    onset: Onset
    difference: str = ""

    def __str__(self) -> str:
        facts = "; ".join(filter(None, (str(self.onset), self.difference)))
        return f"{self.place}: {facts}" if facts else str(self.place)


Where = NodeName | SiteName | PartOfSite | CastAfter | Parting | str


def few_names(names: Iterable[object]) -> str:
    return ", ".join(sorted(map(repr, names))[:3])


@dataclass(frozen=True)
class Finding:
    cause: Cause
    where: Where = "an output"
    detail: str = ""

    @property
    def diagnosis(self) -> str:
        return self.cause.meaning.format(self.where)
