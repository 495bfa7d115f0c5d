"""The ways in which an evaluation ends early."""

from dataclasses import dataclass

from ....runners.base import Refused
from ...errors import UsageError
from ..findings.finding import NodeName


@dataclass(frozen=True)
class NodeFailure:
    node: NodeName
    reason: str
    nodes_done: int
    sizes_seen: tuple[int, ...]
    """The small integers among its inputs, and then their shapes. One may be what it wants."""
    limit: str | None
    """The documented limit of its operator that the inputs are past, if there is one."""

    def __str__(self) -> str:
        return f"{self.node} fails: {self.reason}"


class NodeFailed(Refused):
    def __init__(self, failure: NodeFailure) -> None:
        super().__init__(failure)
        self.failure = failure


class TooLarge(UsageError):
    """The inputs would make a tensor that is past the limit."""
