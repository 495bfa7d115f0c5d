"""The gate: every selected check on every selected runtime, judged by a baseline."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from ..baseline.staleness import not_seen
from ..errors import UsageError
from ..plan.folders import ExportedFolder
from ..plan.graphs import library_versions
from ..plan.plans import Restriction, make_plan
from ..plan.selection import Selection
from ..plan.targets import runtime_targets
from ..processes.pool import Resources
from ..reports.report import Report
from ..results.progress import Progress, no_progress
from ..results.result import Result
from .loop import Loop
from .whole_runs import (
    after_accepting,
    baseline_to_start_from,
    environment_for,
    final_report,
    run_plan,
)

_BUILDERS = {"tensorrt", "tensorrt-rtx", "ort-cuda"}


@dataclass(frozen=True)
class Gate:
    selection: Selection
    strict: bool = False
    baseline: Path | None = None
    source: Path | None = None
    """An exported folder to take the graphs from."""
    build_only: bool = False
    accept: str | None = None
    """The reason with which this run's failures are written to the baseline."""

    def __post_init__(self) -> None:
        named = set(self.selection.runtimes)
        if self.build_only and not (named and named <= _BUILDERS):
            raise UsageError("--build-only goes with --runtime tensorrt, tensorrt-rtx or ort-cuda")

    def run(self, resources: Resources, progress: Progress = no_progress) -> Report:
        baseline = baseline_to_start_from(self.baseline, self.accept)
        as_ran = self._execute(Loop(baseline, resources, progress))
        if self.accept and self.baseline:
            baseline, remark = after_accepting(self.baseline, baseline, [as_ran], self.accept)
            as_ran = Report(as_ran.context.with_remarks(remark), as_ran.results)
        report = final_report(as_ran, baseline, self.rerun)
        if self._is_whole(report) and (names := ", ".join(not_seen(baseline, report.results))):
            remark = f"Known faults that did not show here: {names}."
            return Report(report.context.with_remarks(remark), report.results)
        return report

    def rerun(self, result: Result) -> str:
        """It names the check's own runtime, route and dtype, whatever the settings say."""
        route, runtime, dtype = result.check_id.place
        words = ["attncheck", "run", "--runtime", runtime.name, "--route", route, "--dtype", dtype]
        if self.source:
            words += ["--from", str(self.source)]
        if self.build_only:
            words.append("--build-only")
        return shlex.join([*words, "-k", result.id, "-v"])

    def _execute(self, loop: Loop) -> Report:
        selection = self.selection
        folder = ExportedFolder(self.source) if self.source else None
        targets = runtime_targets(selection.runtimes, self.build_only)
        held = None
        if folder:
            held = Restriction(folder.holds, f"{self.source} holds no selected check")
        plan = make_plan(selection, targets, held)
        environment = replace(
            environment_for("run", selection, plan),
            libraries=folder.index.libraries if folder else library_versions(),
            strict=self.strict,
            build_only=self.build_only,
        )
        if folder:
            for checks in plan.checks.values():
                loop.graphs.found |= folder.graphs(checks)
            left_out = (f"what {self.source} does not hold", *environment.not_tested)
            environment = replace(environment, not_tested=left_out, is_partial=True)
        return run_plan(loop, plan, environment)

    def _is_whole(self, report: Report) -> bool:
        selection = self.selection
        is_narrowed = selection.patterns or selection.routes or selection.dtypes
        return not is_narrowed and selection.shard == (1, 1) and not report.context.interrupted
