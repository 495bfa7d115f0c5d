"""`attncheck kernel`: check functions with the signature of scaled_dot_product_attention."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .errors import UsageError
from .kernels.loading import KernelName, kernel_targets
from .kernels.moving import run_moved
from .plan.plans import make_plan
from .plan.selection import Selection, listed
from .processes.pool import Resources
from .results.progress import Progress, no_progress
from .results.report import Report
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
    given = [KernelName.parse(kernel) if isinstance(kernel, str) else kernel for kernel in kernels]
    targets = kernel_targets(given, device)
    by_name = {target.name: kernel for target, kernel in targets.items()}
    selection = Selection(listed(pattern), dtypes=listed(dtypes), long=long, grad=bool(grad))
    plan = make_plan(selection, list(targets))

    def rerun(result: Result) -> str | None:
        if not isinstance(kernel := by_name[result.runtime], KernelName):
            return None
        words = ["attncheck", "kernel", str(kernel), "--dtype", result.dtype, "--device", device]
        if "grad" in result.tags:
            words.append("--grad")
        if baseline:
            words += ["--baseline", str(baseline)]
        return shlex.join([*words, "-k", f"{result.case}/", "-v"])

    baseline_file = None if baseline is None else Path(baseline)
    known = baseline_to_start_from(baseline_file, accept).for_kernels()
    environment = replace(environment_for("kernel", selection, plan), strict=strict)
    loop = Loop(known, Resources(jobs, timeout), progress)
    as_ran = run_plan(loop, plan, environment, follow_up=run_moved)
    if accept and baseline_file:
        known, remark = after_accepting(baseline_file, known, [as_ran], accept)
        as_ran = Report(as_ran.context.with_remarks(remark), as_ran.results)
    return final_report(as_ran, known.for_kernels(), rerun)
