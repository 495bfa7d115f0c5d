"""What is asked of an original, whatever its kind."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from ....spec.dtypes import Array, Tensors
from ..evaluate.layers import Layer
from ..evaluate.tolerance import Tolerance
from ..findings.finding import Finding
from ..interface.signature import Signature
from ..scenarios.samples import Sample


class OriginalFailed(Exception):
    """It cannot run on a sample. The message is one line."""


class CannotBeFed(OriginalFailed):
    """The sample holds something that has no counterpart in the original."""


@dataclass(frozen=True)
class Pairing:
    """How the file's inputs and outputs were matched with the original's."""

    summary: str = ""
    faults: tuple[Finding, ...] = ()
    """For those that have no partner."""
    has_other_caches: bool = False
    """The file keeps its caches in a form of its own, so only its prefill can be compared."""


class Original(Protocol):
    signature: Signature
    """The file's, with only the outputs that have a partner."""
    pairing: Pairing

    def outputs(self, sample: Sample) -> Tensors:
        """Under the file's names. It raises OriginalFailed."""

    def tolerance(self, sample: Sample) -> Tolerance:
        """How far the file's outputs may lie from these."""

    def layers(self, sample: Sample, is_noisy: bool) -> list[Layer]: ...

    def matrices(self) -> Iterable[Array]:
        """Its float weights of two or more axes."""


def can_run(original: Original, sample: Sample) -> bool:
    try:
        original.outputs(sample)
    except OriginalFailed:
        return False
    return True


def one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]
