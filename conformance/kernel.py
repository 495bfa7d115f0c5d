"""`attncheck kernel`: check functions with the signature of scaled_dot_product_attention."""

import shlex
from collections.abc import Callable, Sequence
from typing import Any

from .baseline.matching import Baseline
from .errors import UsageError
from .kernels.loading import KernelName, kernel_targets
from .plan.plans import make_plan
from .plan.selection import Selection, listed
from .processes.pool import Resources
from .results.progress import Progress, no_progress
from .results.report import Report
from .results.result import Result
from .running.loop import Loop
from .running.whole_runs import environment_for, final_report, run_plan

KERNEL_TIMEOUT = 120.0


def check_kernel(
    *kernels: Callable[..., Any] | str,
    dtypes: str | Sequence[str] = (),
    device: str = "cpu",
    grad: bool = False,
    pattern: str | Sequence[str] | None = None,
    long: bool = False,
    jobs: int | None = None,
    timeout: float = KERNEL_TIMEOUT,
    progress: Progress = no_progress,
) -> Report:
    """Check kernels against every case that their signature can express. No baseline applies.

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
        return shlex.join([*words, "-k", f"{result.case}/", "-v"])

    loop = Loop(Baseline(), Resources(jobs, timeout), progress)
    as_ran = run_plan(loop, plan, environment_for("kernel", selection, plan))
    return final_report(as_ran, Baseline(), rerun)
