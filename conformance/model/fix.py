"""`attncheck fix`, for Python callers: check, repair, and check again."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..baseline.loading import load_baseline
from ..baseline.matching import Baseline
from ..errors import UsageError
from ..processes.child import WorkerDied
from ..processes.pool import Resources
from ..processes.worker import DEFAULT_TIMEOUT, Worker
from ..reports.report import Report
from ..results.outcome import FAILED
from ..results.progress import Progress, no_progress
from ..running.whole_runs import final_report
from ..storage.files import require_writable, scratch_beside
from . import worker_calls
from .against import Named
from .analysts import analyst_for
from .files import model_files
from .findings.changes import Change
from .one_file import FileCheck
from .request import Request, StrPath, checked_request
from .runtimes import opener

_MOST_ROUNDS = 8


@dataclass(frozen=True)
class Repair:
    report: Report
    """That of `attncheck model` on the file as it was last tried."""
    changes: list[str] = field(default_factory=list)
    uncured: list[str] = field(default_factory=list)
    """What is still wrong, each with the reason."""
    written: Path | None = None
    seconds_before: float | None = None
    seconds_after: float | None = None
    """Of one run, on the first runtime."""

    @property
    def exit_status(self) -> int:
        return 0 if self.written else self.report.exit_status or FAILED

    def __str__(self) -> str:
        lines = [f"{'Changed' if self.written else 'Tried'}: {text}" for text in self.changes]
        if not self.written:
            lines += [f"Not cured: {text}" for text in self.uncured]
            return "\n".join([*lines, "NOT FIXED: nothing was written"])
        if not self.changes:
            return f"The file needs no change. {self.written} is a copy of it."
        before, after = (
            "refused" if seconds is None else f"{1000 * seconds:.3g} ms"
            for seconds in (self.seconds_before, self.seconds_after)
        )
        lines.append(f"One run: {before} before, and {after} after.")
        return "\n".join([*lines, f"FIXED: {self.written}"])


def fix_model(
    path: StrPath,
    output: StrPath,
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
    strict: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress = no_progress,
) -> Repair:
    """Write a right file to `output`, or nothing. The arguments are those of `check_model`."""
    if Path(path).is_dir():
        raise UsageError(f"{path} is a folder; `fix` takes one file")
    (file,), target = model_files([Path(path)]), Path(output)
    request = checked_request(
        file.path, runtimes, against, inputs, roles or {}, sizes or {}, causal, padding, lengths
    )
    for new in (target, _data_of(target)):
        if os.path.lexists(new):
            raise UsageError(f"{new} exists already; name a new file")
    require_writable(target)
    known = load_baseline(None if baseline is None else Path(baseline))
    fixer = _Fixer(target, known, strict, Resources(timeout=timeout).timeout, progress)
    with scratch_beside(target) as scratch:
        return fixer.run(replace(request, label=file.label, stands_for=file.path), scratch)


def _data_of(target: Path) -> Path:
    return target.with_name(f"{target.name}.data")


@dataclass
class _Fixer:
    target: Path
    baseline: Baseline
    strict: bool
    timeout: float
    progress: Progress
    changes: list[Change] = field(default_factory=list)

    def run(self, request: Request, scratch: Path) -> Repair:
        first = last = self._checked(request)
        try:
            for number in range(_MOST_ROUNDS + 1):
                report = self._report(last)
                if report.exit_status != FAILED:
                    break
                if number == _MOST_ROUNDS:
                    return self._given_up(report, [f"faults are left after {number} repairs"])
                # Its name can say that it is a decoder, so each draft keeps it.
                draft = scratch / str(number) / request.path.name
                draft.parent.mkdir()
                if uncured := self._rewrite(last, report, draft):
                    return self._given_up(report, uncured)
                if last is not first:
                    shutil.rmtree(last.request.path.parent)
                last = self._checked(replace(request, path=draft))
            if report.exit_status:
                return self._given_up(report, [report.verdict().reason])
            return self._delivered(first, last, report, scratch)
        except WorkerDied as death:
            return self._given_up(self._report(last), [str(death)])

    def _checked(self, request: Request) -> FileCheck:
        check = FileCheck(request, self.timeout, self.progress, offers_repairs=False)
        check.run(survives_bad_input=False)
        return check

    def _report(self, check: FileCheck) -> Report:
        as_ran = check.report(None)
        as_ran = Report(replace(as_ran.context, strict=self.strict), as_ran.results)
        return final_report(as_ran, self.baseline, lambda result: None)

    def _given_up(self, report: Report, uncured: list[str]) -> Repair:
        return Repair(report, [change.text for change in self.changes], uncured)

    def _rewrite(self, check: FileCheck, report: Report, draft: Path) -> list[str]:
        """What cannot be cured, if nothing can."""
        failing = {r.cause for r in report.results if r.failed or (self.strict and r.deviates)}
        causes = [cause for cause in check.causes if cause.id in failing]
        if not causes or not check.survey or not check.survey.signature.outputs:
            return [report.verdict().reason]
        self.progress(f"{check.request.path.name}: repairing", 0, 1)
        with analyst_for(check.request, self.timeout) as analyst:
            changes, obstacles = analyst.call(
                worker_calls.rewrite_file,
                check.request,
                check.survey.signature,
                causes,
                check.failing_samples,
                draft,
                _data_of(self.target).name,
            )
        if changes and set(changes) <= set(self.changes):
            return [f"{cause.id}: it is still there after the repair" for cause in causes]
        self.changes += changes
        return [f"{cause.id}: {why}" for cause, why in obstacles.items()]

    def _delivered(
        self, first: FileCheck, last: FileCheck, report: Report, scratch: Path
    ) -> Repair:
        assert first.survey
        old, new, signature = first.request.path, last.request.path, first.survey.signature
        with Worker(self.timeout) as worker:
            if last is first:
                new = scratch / old.name
                if first.survey.has_external_data:
                    worker.call(worker_calls.copy_file, old, new, _data_of(self.target).name)
                else:
                    shutil.copyfile(old, new)
                self._move_into_place(new)
                return Repair(report, written=self.target)
            self.progress(f"{old.name}: comparing with the input", 0, 1)
            spared = [change.spared for change in self.changes]
            call = worker_calls.compare_files
            if difference := worker.call(call, old, new, signature, first.passing_samples, spared):
                why = f"the repair changes results that the fault does not touch: {difference}"
                return self._given_up(report, [why])
            worker.restart()
            runtime, dtype = opener(last.started[0]), first.survey.dtype
            seconds = worker.call(worker_calls.time_files, runtime, [old, new], signature, dtype)
        self._move_into_place(new)
        texts = [change.text for change in self.changes]
        return Repair(report, texts, [], self.target, seconds.get(old), seconds.get(new))

    def _move_into_place(self, draft: Path) -> None:
        """The model comes last, so it is never there without its data."""
        data = draft.with_name(_data_of(self.target).name)
        self.target.parent.mkdir(parents=True, exist_ok=True)
        if data != draft and data.exists():
            data.rename(_data_of(self.target))
        draft.rename(self.target)
