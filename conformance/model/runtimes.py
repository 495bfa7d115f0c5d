"""The runtimes that a file is run on, and what it means when one gives up on it."""

from collections.abc import Sequence
from dataclasses import replace

from ...runners.base import Fallback, Options, Refused, RunnerError, Unavailable
from ...runners.registry import runtimes as registered
from ..cache import default_cache
from ..processes.child import WorkerDied
from ..processes.runtimes import RuntimeOpener, probe
from ..processes.worker import Worker
from ..results.environment import RuntimeInfo
from .findings import causes
from .findings.finding import Finding
from .request import takes_onnx
from .verdict.verdicts import Verdict, not_compared


def opener(name: str) -> RuntimeOpener:
    return RuntimeOpener(name, Options(default_cache()))


def probe_all(worker: Worker, named: Sequence[str]) -> dict[str, RuntimeInfo]:
    """Those that are named, or else every one that takes ONNX files."""
    found: dict[str, RuntimeInfo] = {}
    for name in named or filter(takes_onnx, registered()):
        if not named and name == "onnx-reference" and any(r.started for r in found.values()):
            found[name] = RuntimeInfo({}, skipped="it is slow")
            continue
        runtime = registered()[name]
        found[name] = probe(worker, opener(name), runtime.install, required=bool(named))
        if found[name].started and runtime.environment:
            worker.restart()  # Its settings must not carry over to the next.
        if not named and name == "ort-webgpu" and " CPU" in found[name].about.get("device", ""):
            found[name] = replace(found[name], skipped="it has only a software adapter here")
    if len(found) > 1:  # One runtime's libraries must not meet another's.
        worker.restart()
    return found


def must_take_any_file(runtime: str, is_required: bool) -> bool:
    """A runtime that nobody asked for need not know every operator, unless it defines them."""
    return is_required or runtime == "ort-cpu"


def giving_up(
    runtime: str, is_required: bool, error: RunnerError | WorkerDied
) -> tuple[Verdict, Finding | None]:
    """For an error that ends a runtime's trials."""
    if isinstance(error, WorkerDied):
        return not_compared("error", str(error)), Finding(causes.CRASH)
    if isinstance(error, Unavailable):
        return not_compared("unavailable", str(error)), None
    if isinstance(error, Fallback) and is_required:
        return not_compared("fail", str(error)), Finding(causes.FALLBACK)
    if isinstance(error, Refused) and must_take_any_file(runtime, is_required):
        return not_compared("fail", str(error)), Finding(causes.REFUSED)
    note = f"It cannot run this file: {str(error)[-300:]}"
    return not_compared("unsupported", str(error), note), None
