"""A cause, and the place in the graph where it shows."""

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


Where = NodeName | SiteName | PartOfSite | CastAfter | str


@dataclass(frozen=True)
class Finding:
    cause: Cause
    where: Where = "an output"
    detail: str = ""

    @property
    def diagnosis(self) -> str:
        return self.cause.meaning.format(self.where)
