"""`attncheck kernel`: check functions that are called as PyTorch's or flash-attn's are."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..exporters.registry import ROUTES
from ..runners.parameters import CONVENTIONS
from .errors import UsageError, require_known
from .kernels.loading import KernelName, as_it_is_called, kernel_targets
from .kernels.moving import run_moved
from .plan.plans import make_plan
from .plan.selection import Selection, listed
from .plan.targets import Target
from .processes.pool import Resources
from .reports.report import Report
from .results.progress import Progress, no_progress
from .results.result import Result
from .running.loop import Loop
from .running.whole_runs import (
    after_accepting,
    baseline_to_start_from,
    environment_for,
    final_report,
    run_plan,
)

KERNEL_TIMEOUT = 120.0


def check_kernel(
    *kernels: Callable[..., Any] | str,
    call: str | None = None,
    dtypes: str | Sequence[str] = (),
    device: str = "cpu",
    grad: bool = False,
    pattern: str | Sequence[str] | None = None,
    long: bool = False,
    baseline: str | Path | None = None,
    accept: str | None = None,
    strict: bool = False,
    jobs: int | None = None,
    timeout: float = KERNEL_TIMEOUT,
    progress: Progress = no_progress,
) -> Report:
    """Check kernels against every case that their signature can express.

    A kernel given as "FILE.py:FUNC" or "module:func" runs in workers, where a crash or a hang
    costs one check. A function given directly runs in this process.
    """
    if not kernels:
        raise UsageError("name at least one kernel")
    if call is not None:
        require_known("call", [call], CONVENTIONS)
    given = [KernelName.parse(kernel) if isinstance(kernel, str) else kernel for kernel in kernels]
    targets = kernel_targets(given, device)
    by_name = {target.name: kernel for target, kernel in targets.items()}
    selection = Selection(listed(pattern), dtypes=listed(dtypes), long=long, grad=bool(grad))

    def rerun(result: Result) -> str | None:
        if not isinstance(kernel := by_name[result.runtime], KernelName):
            return None
        words = ["attncheck", "kernel", str(kernel), "--dtype", result.dtype, "--device", device]
        if call:
            words += ["--call", call]
        if "grad" in result.tags:
            words.append("--grad")
        if baseline:
            words += ["--baseline", str(baseline)]
        return shlex.join([*words, "-k", f"{result.case}/", "-v"])

    baseline_file = None if baseline is None else Path(baseline)
    known = baseline_to_start_from(baseline_file, accept).for_kernels()
    with Loop(known, Resources(jobs, timeout), progress) as loop:
        called = [_inspected(loop, target, call) for target in targets]
        plan = make_plan(selection, called)
        usual = environment_for("kernel", selection, plan)
        gaps = (*filter(None, map(_without_keywords, called)), *usual.not_tested)
        environment = replace(usual, strict=strict, not_tested=gaps)
        as_ran = run_plan(loop, plan, environment, follow_up=run_moved)
    if accept and baseline_file:
        known, remark = after_accepting(baseline_file, known, [as_ran], accept)
        as_ran = Report(as_ran.context.with_remarks(remark), as_ran.results)
    return final_report(as_ran, known.for_kernels(), rerun)


def _inspected(loop: Loop, target: Target, call: str | None) -> Target:
    """What is planned depends on the kernel's signature, so it is imported first."""
    loop.start(target, required=True)
    return as_it_is_called(target, loop.worker_of(target), CONVENTIONS[call] if call else None)


def _without_keywords(target: Target) -> str:
    """Those that flash-attn has. PyTorch's signature promises none."""
    (route,) = target.calls
    features = target.lacks & ROUTES[route].supports - {"sinks"}
    if route == "direct" or not features:
        return ""
    names = ", ".join(sorted({feature.partition(":")[0] for feature in features}))
    return f"{names} on {target.name}, whose signature has no keyword for them"
