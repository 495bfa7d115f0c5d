"""A result as a baseline judges it."""

from dataclasses import replace
from functools import cache

from ..results.ids import CheckId, Label
from ..results.result import NO_LONGER_COMPARED, NOT_RUN, Result
from .entries import ALL, Entry, TeamFile, runtime_and_dtype

_VAGUE = ("crash", "wrong-values", "not-finite")
"""Causes that say too little to be accepted anywhere but on the cases where they were seen."""


class Baseline:
    def __init__(self, shipped: tuple[Entry, ...] = (), team: TeamFile | None = None) -> None:
        self.shipped, self.team = shipped, team or TeamFile()
        self.entries = (*self.team.known, *shipped)
        self._of_case = cache(lambda case: [e for e in self.entries if e.case_matcher(case)])

    def covering(self, check_id: CheckId) -> list[Entry]:
        return [e for e in self._of_case(check_id.case) if e.covers_place(check_id.place)]

    def suspects(self, check_id: CheckId) -> tuple[str, ...]:
        """The causes that are expected of this check."""
        return tuple(dict.fromkeys(entry.cause for entry in self.covering(check_id)))

    def expects(self, runtime: str) -> bool:
        """Whether checks of this runtime are recorded as compared."""
        return any(Label(key.partition("/")[0]).name == runtime for key in self.team.compared)

    def entry_for(self, failure: Result) -> Entry | None:
        if failure.cause == NOT_RUN:
            return None
        entries = self.covering(failure.check_id)
        return next((entry for entry in entries if entry.accepts(failure)), None)

    def apply(self, result: Result) -> Result:
        if result.failed:
            if not (entry := self.entry_for(result)):
                return self._with_excess(result)
            result = _known(result, entry)
        if not result.compared and self._was_compared(result.check_id):
            return _no_longer_compared(result)
        return result

    def for_other_inputs(self) -> "Baseline":
        """For inputs that no case has, where the kind of failure must suffice."""
        return Baseline(tuple(map(_for_other_inputs, self.entries)))

    def for_kernels(self) -> "Baseline":
        """A kernel inherits no runtime's excuses, whatever its name."""
        return Baseline(tuple(e for e in self.shipped if e.is_about_kernels), self.team)

    def _was_compared(self, check_id: CheckId) -> bool:
        record = self.team.compared.get(runtime_and_dtype(check_id.place))
        return record is not None and record.holds(check_id)

    def _with_excess(self, failure: Result) -> Result:
        """Say so if only its size keeps the failure from being accepted."""
        for entry in self.covering(failure.check_id):
            if entry.is_about(failure) and (excess := entry.limits.excess(failure)):
                line = f"worse than the baseline accepts for {entry.id or entry.cause}: {excess}"
                return replace(failure, detail=f"{failure.detail}\n{line}")
        return failure


def _known(result: Result, entry: Entry) -> Result:
    # Only the shipped reasons are diagnoses; a team's may be no more than a ticket number.
    diagnosis = (
        f"{entry.id}: {entry.reason}" if entry.id else f"{result.diagnosis} ({entry.reason})"
    )
    return replace(
        result,
        status="known",
        cause=entry.cause,
        also_fits=tuple(name for name in result.causes if name != entry.cause),
        diagnosis=diagnosis,
        remedy=entry.remedy or result.remedy,
        region=entry.when or result.region,
        known_as=entry.id or None,
    )


def _no_longer_compared(result: Result) -> Result:
    return replace(
        result,
        status="fail",
        cause=NO_LONGER_COMPARED,
        diagnosis="a check that the baseline records as compared no longer is",
        detail=f"now {result.status}: {result.diagnosis}",
        known_as=None,
    )


def _for_other_inputs(entry: Entry) -> Entry:
    """Sizes and shares belong to a case's own inputs. Whether there may be NaN carries over."""
    told_apart = entry.cause not in _VAGUE or entry.message or entry.max_ratio or entry.ran
    return replace(
        entry,
        cases=ALL if told_apart else entry.cases,
        max_error=None,
        max_wrong=1 if entry.max_wrong else entry.max_wrong,
        max_not_finite=1 if entry.max_not_finite else entry.max_not_finite,
    )
