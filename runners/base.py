"""The protocol that every runtime is driven through."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..spec.artefacts import Artefact, Call
from ..spec.dtypes import DEFAULT_DTYPES, Tensors

Graph = bytes | Path
"""A serialized model, or a file, which may have external data beside it."""


class RunnerError(Exception):
    """A runtime did not produce outputs, for a reason that it reported in good order."""


class Unavailable(RunnerError):
    """The runtime cannot run on this machine."""


class Unsupported(RunnerError):
    """The graph is past a limit that the runtime declares."""


class Refused(RunnerError):
    """The runtime rejected a graph or its inputs, and declares no limit that explains it."""


class Fallback(RunnerError):
    """Attention ran on another provider than the one named."""


class InputsChanged(RunnerError):
    """The call wrote to one of its inputs."""


class WrongShape(RunnerError):
    """A function's result cannot even be read as its convention has it."""


class CacheMiswritten(RunnerError):
    """A cache that is updated in place does not hold what it should afterwards."""


class Session(Protocol):
    def run(self, feed: Tensors) -> Tensors:
        """Outputs by name, in arrays that later runs leave alone."""

    def ran(self) -> dict[str, str]:
        """What the last run really used: `provider`, and `compute` and `kernel` if known."""


class Runner(Protocol):
    def describe(self) -> dict[str, str]:
        """The `version` and the `device`."""

    def load(self, graph: Graph, dtype: str) -> Session:
        """Prepare a graph as it stands. The dtype matters where it selects a mode, as tf32 does."""


class Caller(Protocol):
    """A runner of PyTorch functions. It is given a call in place of a graph."""

    def describe(self) -> dict[str, str]: ...

    def load(self, call: Call, dtype: str) -> Session: ...


class Store(Protocol):
    """Where a runner may keep what is slow to build."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, data: bytes) -> None: ...


@dataclass(frozen=True)
class Options:
    store: Store
    variant: str = ""
    threads: int = 0
    """Zero leaves the number to the runtime."""
    build_only: bool = False
    frugal: bool = False
    """For one of many sessions that are open together: hold no memory between runs."""


@dataclass(frozen=True)
class Runtime:
    """A registration. It imports nothing heavy until `open` is called."""

    name: str
    open: Callable[[Options], Runner | Caller]
    install: str
    """What to do when the runtime is unavailable."""
    dtypes: tuple[str, ...] = DEFAULT_DTYPES
    variants: tuple[str, ...] = ("",)
    """The first is how the runtime runs by default."""
    takes: Artefact = Artefact.ONNX
    environment: Mapping[str, str] | None = None
    """Variables that must be set before the runtime's libraries load."""
    needs_gpu: bool = False
    builds_engines: bool = False
    """Whether each graph and range of shapes costs seconds, so that a run takes only some."""
    times_kernels: bool = False
    """Whether it picks kernels by timing them, which a second worker on the GPU would disturb."""
