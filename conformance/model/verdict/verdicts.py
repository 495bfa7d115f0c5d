"""A status, and for a failure the symptom from which its cause is found."""

from dataclasses import dataclass, field

from ...results.result import Status
from ..evaluate.flaws import Flaw
from ..evaluate.gaps import Gap
from ..scenarios.samples import Sample


@dataclass(frozen=True)
class GraphIsFlawed:
    """The graph fails, or gives unsound outputs, even node by node."""

    flaw: Flaw


@dataclass(frozen=True)
class GraphMoves:
    """The graph itself lets an output move that the trial holds steady."""

    gap: Gap


@dataclass(frozen=True)
class UnlikeOriginal:
    """The graph itself differs from the original."""

    in_shape: bool = False


@dataclass(frozen=True)
class RunIsFlawed:
    """Only the runtime fails, or gives unsound outputs."""

    flaw: Flaw


@dataclass(frozen=True)
class RunIsOff:
    """A runtime, or storage in half precision, gives other values than the graph in float32."""


@dataclass(frozen=True)
class AllNoise:
    """Rounding alone destroys every output."""


@dataclass(frozen=True)
class OriginalFails:
    """It does not run on a sample that the file takes."""


Symptom = (
    AllNoise | OriginalFails | GraphIsFlawed | GraphMoves | UnlikeOriginal | RunIsFlawed | RunIsOff
)


@dataclass(frozen=True)
class Verdict:
    status: Status
    symptom: Symptom | None = None
    ratio: float | None = None
    detail: str | None = None
    note: str | None = None
    witness: Sample | None = None
    """With the trial's first sample, the inputs that show a failure."""
    compared: bool = field(kw_only=True)


def not_compared(status: Status, why: str, note: str | None = None) -> Verdict:
    return Verdict(status, detail=why, note=note, compared=False)
