"""`attncheck model`, for Python callers: each file, then the baseline, then one report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..baseline.matching import Baseline
from ..processes.pool import Resources
from ..processes.worker import DEFAULT_TIMEOUT
from ..reports.merge import merged
from ..reports.report import Report
from ..results.progress import Progress, no_progress
from ..running.whole_runs import after_accepting, baseline_to_start_from, final_report
from .against import Named
from .files import ModelFile, model_files
from .findings import causes
from .one_file import FileCheck
from .recent import remember
from .request import Request, StrPath, checked_request


def check_model(
    path: StrPath | Sequence[StrPath],
    runtimes: str | Sequence[str] = (),
    *,
    against: Named | None = None,
    inputs: StrPath | Mapping[str, Any] | None = None,
    roles: Mapping[str, str] | None = None,
    sizes: Mapping[str, int] | None = None,
    causal: bool | None = None,
    padding: str | Sequence[str] = (),
    lengths: int | Sequence[int] = (),
    baseline: StrPath | None = None,
    accept: str | None = None,
    strict: bool = False,
    save: StrPath | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress = no_progress,
) -> Report:
    """Check the attention in ONNX files. The arguments are the options of `attncheck model`.

    The report's `exit_status` is 0 if every file passes. Bad input raises UsageError.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else path
    files = model_files([Path(each) for each in paths])
    request = checked_request(
        files[0].path, runtimes, against, inputs, roles or {}, sizes or {}, causal, padding, lengths
    )
    baseline_file = None if baseline is None else Path(baseline)
    known = baseline_to_start_from(baseline_file, accept)
    timeout, save_in = Resources(timeout=timeout).timeout, None if save is None else Path(save)

    reports: dict[ModelFile, Report] = {}
    for file in files:
        check = FileCheck(_for_file(request, file), timeout, progress)
        check.run(survives_bad_input=len(files) > 1)
        report = check.report(save_in)
        reports[file] = Report(replace(report.context, strict=strict), report.results)
        if any(result.failed for result in report.results):
            remember(check.request)
        if report.context.interrupted:
            break
    reports, idle = _without_idle_files(reports)

    remarks: list[str] = []
    if accept and baseline_file:
        known, remark = after_accepting(baseline_file, known, list(reports.values()), accept)
        remarks.append(remark)
    report = _as_one(reports, known)
    context = replace(report.context, not_tested=(*report.context.not_tested, *idle))
    return Report(context.with_remarks(*remarks), report.results)


def _for_file(request: Request, file: ModelFile) -> Request:
    return replace(request, path=file.path, label=file.label)


def _without_idle_files(
    reports: dict[ModelFile, Report],
) -> tuple[dict[ModelFile, Report], list[str]]:
    """A folder may hold a part with no attention, such as the embeddings, beside the others."""
    idle = [
        file
        for file, report in reports.items()
        if not file.was_named and {r.cause for r in report.results} == {causes.NO_ATTENTION.id}
    ]
    if len(idle) == len(reports):
        return reports, []
    kept = {file: report for file, report in reports.items() if file not in idle}
    return kept, [f"{file.path}, which has no attention" for file in idle]


def _as_one(reports: dict[ModelFile, Report], known: Baseline) -> Report:
    judged = {
        str(file.path): final_report(report, known, lambda result: result.rerun)
        for file, report in reports.items()
    }
    return merged(judged)
