"""What passes between the workers and the parent, which imports no ONNX library."""

from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from ...spec.dtypes import Tensors
from ..results.result import Status
from .causes import Finding
from .ports import PADDINGS, Signature
from .samples import Sample
from .trials import Trial


@dataclass(frozen=True)
class Request:
    path: Path
    use_ort: bool
    against: Path | None = None
    roles: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    causal: bool | None = None
    paddings: tuple[str, ...] = PADDINGS
    given: Tensors = field(default_factory=dict)


@dataclass(frozen=True)
class Survey:
    signature: Signature
    dtype: str
    sites: list[dict[str, Any]]
    remarks: list[str]
    files: list[str]
    """The external data of this file and of the one that it is compared with."""
    faults: list[Finding]
    """What is wrong with the graph on the face of it."""
    weight_bytes: int = 0
    """As the worker holds them, with half types widened."""


@dataclass(frozen=True)
class Verdict:
    status: Status
    finding: Finding | None = None
    ratio: float | None = None
    detail: str | None = None
    note: str | None = None
    witness: Sample | None = None
    """With the trial's first sample, the inputs that show a failure."""
    compared: bool = True


Entry = tuple[str, Trial, Verdict]
"""A runtime, and how it did in a trial."""


def remotely(module: str, function: str, *arguments: Any) -> Any:
    """Lets the parent name a function for a worker without importing it."""
    return getattr(import_module(f".{module}", __package__), function)(*arguments)
