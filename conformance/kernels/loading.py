"""From FILE.py:FUNC, module:func or a function itself to something that checks can run on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from ...runners.base import Caller, Session
from ...runners.parameters import Parameters
from ...spec.artefacts import Artefact, Call
from ..errors import UsageError
from ..plan.targets import Target
from ..processes.user_code import function_in
from ..processes.worker import Worker
from ..results.ids import CheckId


@dataclass(frozen=True)
class KernelName:
    source: str
    """A file or a module."""
    function: str

    @classmethod
    def parse(cls, text: str) -> "KernelName":
        source, _, function = text.rpartition(":")
        if not source or not function.replace(".", "_").isidentifier():
            raise UsageError(f"{text!r} does not name a kernel; write FILE.py:FUNC or module:func")
        if source.endswith(".py") and not Path(source).is_file():
            raise UsageError(f"{source}: no such file")
        return cls(source, function)

    def __str__(self) -> str:
        return f"{self.source}:{self.function}"


Kernel = KernelName | Callable[..., Any]


@dataclass(frozen=True)
class KernelOpener:
    kernel: Kernel
    device: str

    def describe(self) -> dict[str, str]:
        return _opened(self).describe()

    def parameters(self) -> Parameters:
        return Parameters.of(_function(self.kernel))

    def load(self, graph: bytes | Call, dtype: str) -> Session:
        assert isinstance(graph, Call)
        return _opened(self).load(graph, dtype)


def kernel_targets(kernels: Sequence[Kernel], device: str) -> dict[Target, Kernel]:
    """Each under its function's name, with a number if that is taken."""
    targets: dict[Target, Kernel] = {}
    for kernel in kernels:
        stem, taken = _name(kernel), {target.name for target in targets}
        numbered = (f"{stem}-{number}" for number in count(2))
        name = next(n for n in numbered if n not in taken) if stem in taken else stem
        target = Target(
            name,
            Artefact.CALL,
            {"": KernelOpener(kernel, device)},
            install=f"needs a working {device} device",
            is_users_code=True,
            takes_whole_sweep=True,
            in_process=not isinstance(kernel, KernelName),
        )
        targets[target] = kernel
    return targets


def as_it_is_called(target: Target, worker: Worker, convention: str | None) -> Target:
    """With the convention that is named, or else the one that its signature makes plain."""
    assert isinstance(target.opener, KernelOpener)
    parameters = worker.call(target.opener.parameters)
    route = convention or parameters.convention
    return replace(target, calls=(route,), lacks=parameters.lacking(route))


def kernel_target(kernel: KernelName, check: str, device: str) -> Target:
    """Under the name that it has in this check's id."""
    place = CheckId.parse(check).place
    name = place.runtime.name
    if name.partition("-")[0] != kernel.function:
        raise UsageError(f"{check} is a check of {name}, and not of {kernel.function}")
    (target,) = kernel_targets([kernel], device)
    return replace(target, name=name, calls=(place.route,))


def _name(kernel: Kernel) -> str:
    if isinstance(kernel, KernelName):
        return kernel.function
    name: str = getattr(kernel, "__name__", type(kernel).__name__)
    return name.replace("/", "_").replace("+", "_")  # They have a meaning in ids.


@cache
def _opened(opener: KernelOpener) -> Caller:
    import torch

    from ...runners.sdpa import KernelRunner

    try:
        torch.device(opener.device)
    except RuntimeError:
        raise UsageError(
            f"unknown device {opener.device!r}; use a torch device such as cpu or cuda:0"
        ) from None
    return KernelRunner(_function(opener.kernel), opener.device, {})


def _function(kernel: Kernel) -> Callable[..., Any]:
    return _imported(kernel) if isinstance(kernel, KernelName) else kernel


@cache
def _imported(kernel: KernelName) -> Callable[..., Any]:
    return function_in(kernel.source, kernel.function)
