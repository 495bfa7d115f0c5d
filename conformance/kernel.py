"""Check a function with the signature of torch's scaled_dot_product_attention."""

import importlib
import importlib.util
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any, TypeVar

from ..runners.base import Runner, Unavailable
from ..spec.artefacts import Artefact
from ..spec.store import SPEC_VERSION
from .baseline.matching import Baseline
from .cache import default_cache
from .errors import UsageError, unknown
from .judging.naming import settle
from .plan.checks import Selection, plan, stand_in
from .plan.graphs import Graphs
from .processes.pool import Pool, default_jobs
from .processes.worker import Worker, WorkerDied
from .results.report import Progress, Report, Result, base_environment, no_progress
from .running.jobs import Engine

T = TypeVar("T")
Kernel = Callable[..., Any] | str
KERNEL_TIMEOUT = 120.0


def check_kernel(
    *kernels: Kernel,
    dtypes: Sequence[str] = (),
    device: str = "cpu",
    grad: bool = False,
    pattern: str | None = None,
    long: bool = False,
    jobs: int | None = None,
    timeout: float = KERNEL_TIMEOUT,
    progress: Progress = no_progress,
) -> Report:
    """Check kernels against every case that their signature can express. No baseline applies.

    A kernel given as "FILE.py:FUNC" or "module:func" runs in workers, where a crash or a hang
    costs one check. A function given directly runs in this process.
    """
    selection = Selection(pattern, dtypes=dtypes, long=long, grad=grad)
    environment = {**base_environment("kernel"), "spec": SPEC_VERSION}
    results: list[Result] = []
    # Every kernel is loaded before any runs, so that a typing mistake does not wait its turn.
    for kernel in kernels[1:]:
        if isinstance(kernel, str):
            _locate(kernel)
    with Pool(jobs or default_jobs(), timeout) as workers:
        for name, kernel in _named(kernels).items():
            checks = plan(selection, stand_in(name, Artefact.CALL))
            if not checks:
                raise UsageError("the selection matches no check; an id is case/route/kernel/dtype")
            pool = workers if isinstance(kernel, str) else _InProcess()
            opener = partial(_runner, kernel, device)
            graphs = Graphs(default_cache(), 1, progress)
            engine = Engine(pool, graphs, lambda _, opener=opener: opener, Baseline(), progress)  # type: ignore[misc]
            try:
                facts = environment["runtimes"][name] = _load(pool, kernel, device)
                if "unavailable" not in facts:
                    engine.run(checks)
            except KeyboardInterrupt:
                environment["interrupted"] = True
            found = [engine.results[check.id] for check in checks if check.id in engine.results]
            results += [_with_rerun(result, kernel, device) for result in settle(found)]
            if environment.get("interrupted"):
                break
            for worker in workers.workers:  # One kernel's module must not affect the next.
                worker.restart()
    return Report(environment, results)


def _named(kernels: Sequence[Kernel]) -> dict[str, Kernel]:
    named: dict[str, Kernel] = {}
    for kernel in kernels:
        name = (
            kernel.rpartition(":")[2]
            if isinstance(kernel, str)
            else getattr(kernel, "__name__", type(kernel).__name__)
        )
        unique = next(
            n
            for n in (name, *(f"{name}-{i}" for i in range(2, len(kernels) + 2)))
            if n not in named
        )
        named[unique] = kernel
    return named


def _locate(spec: str) -> tuple[str, str]:
    source, _, function = spec.rpartition(":")
    if not source or not function.replace(".", "_").isidentifier():
        raise UsageError(f"{spec!r} does not name a kernel; write FILE.py:FUNC or module:func")
    if source.endswith(".py") and not Path(source).is_file():
        raise UsageError(f"{source}: no such file")
    return source, function


def _import(spec: str) -> Callable[..., Any]:
    source, function = _locate(spec)
    try:
        if source.endswith(".py"):
            path = Path(source).resolve()
            # As for a script, so that it finds its neighbours.
            sys.path.insert(0, str(path.parent))
            name = path.stem if path.stem not in sys.modules else f"{path.stem}_under_test"
            found = importlib.util.spec_from_file_location(name, path)
            assert found
            assert found.loader
            module = sys.modules[name] = importlib.util.module_from_spec(found)
            found.loader.exec_module(module)
        else:
            sys.path.append(str(Path.cwd()))
            module = importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {source}: {type(error).__name__}: {error}") from None
    try:
        kernel: object = reduce(getattr, function.split("."), module)
    except AttributeError:
        names = [name for name, value in vars(module).items() if callable(value)]
        raise UsageError(f"{source}: {unknown('function', function, names)}") from None
    if not callable(kernel):
        raise UsageError(f"{spec} is not callable")
    return kernel


@cache
def _runner(kernel: Kernel, device: str) -> Runner:
    import torch

    from ..runners.sdpa import KernelRunner

    try:
        torch.device(device)
    except RuntimeError:
        raise UsageError(
            f"unknown device {device!r}; use a torch device such as cpu or cuda:0"
        ) from None
    return KernelRunner(_import(kernel) if isinstance(kernel, str) else kernel, device, {})


def _describe(kernel: Kernel, device: str) -> dict[str, str]:
    return _runner(kernel, device).describe()


def _load(pool: Pool, kernel: Kernel, device: str) -> dict[str, Any]:
    facts: dict[str, Any] = {"required": True}
    try:
        pool.each(
            lambda worker, _: facts.update(worker.call(_describe, kernel, device)), pool.workers
        )
    except Unavailable as error:
        facts |= {"unavailable": str(error), "install": f"needs a working {device} device"}
    except WorkerDied as death:
        raise UsageError(f"cannot import {kernel}: {death}") from None
    return facts


def _with_rerun(result: Result, kernel: Kernel, device: str) -> Result:
    if not (result.failed and isinstance(kernel, str)):
        return result
    words = ["attncheck", "kernel", kernel, "--dtype", result.dtype, "--device", device, "--grad"]
    return replace(result, rerun=shlex.join([*words, "-k", f"{result.case}/", "-v"]))


class _Here(Worker):
    def stream(self, function: Callable[..., Iterable[T]], *arguments: Any) -> Iterator[T]:
        yield from function(*arguments)


class _InProcess(Pool):
    """For functions that cannot be named to another process."""

    def __init__(self) -> None:
        self.workers = [_Here()]

    def each(self, work: Callable[[Worker, T], None], items: Sequence[T]) -> None:
        for item in items:
            work(self.workers[0], item)
