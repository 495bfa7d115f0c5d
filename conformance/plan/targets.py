"""What checks are planned for: a runtime, a user's kernel, or an exported folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...runners.base import Options
from ...runners.parameters import Parameters
from ...runners.registry import runtimes
from ...spec.artefacts import Artefact
from ...spec.dtypes import PRECISIONS
from ..cache import default_cache
from ..processes.runtimes import Opener, RuntimeOpener
from ..results.ids import Label


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    takes: Artefact
    openers: Mapping[str, Opener] = field(default_factory=dict)
    """By variant. The first is how it runs by default."""
    dtypes: tuple[str, ...] = tuple(PRECISIONS)
    install: str = ""
    """What to do when it is unavailable."""
    is_users_code: bool = False
    """A kernel. It is always required, and a worker that dies on importing it is bad input."""
    in_process: bool = False
    """It cannot be named to a worker."""
    takes_whole_sweep: bool = False
    """Otherwise it takes every pair of levels, unless the long tier is asked for."""
    builds_engines: bool = False
    times_kernels: bool = False
    calls: tuple[str, ...] = ("direct",)
    """The routes by which it is called, if it takes calls."""
    lacks: frozenset[str] = frozenset()
    """The features for which its signature has no keyword."""

    @property
    def opener(self) -> Opener:
        return next(iter(self.openers.values()))

    @property
    def labels(self) -> list[Label]:
        return [Label.of(self.name, variant) for variant in self.openers or [""]]


ANY_RUNTIME = Target("any", Artefact.ONNX)
"""For graphs that are only written to a folder."""


def runtime_target(name: str, build_only: bool = False) -> Target:
    runtime, store = runtimes()[name], default_cache()
    openers = {
        variant: RuntimeOpener(name, Options(store, variant, threads=1, build_only=build_only))
        for variant in runtime.variants
    }
    return Target(
        name,
        runtime.takes,
        openers,
        runtime.dtypes,
        runtime.install,
        takes_whole_sweep=runtime.needs_gpu and not runtime.builds_engines,
        builds_engines=runtime.builds_engines,
        times_kernels=runtime.times_kernels,
        lacks=Parameters().lacking("direct") if runtime.takes is Artefact.CALL else frozenset(),
    )


def runtime_targets(names: Sequence[str], build_only: bool = False) -> list[Target]:
    """These runtimes, or all if there are no names."""
    return [runtime_target(name, build_only) for name in dict.fromkeys(names or runtimes())]
