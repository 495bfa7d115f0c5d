"""All that a run found."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ..results import encoding
from ..results.coverage import not_tested
from ..results.environment import CheckedFile, Environment
from ..results.outcome import Outcome, outcome
from ..results.result import Result, Status
from .overview import Overview, overview_of
from .text import plain, summary_lines
from .wording import tally


@dataclass(frozen=True, repr=False)
class Report:
    context: Environment
    results: list[Result]

    @property
    def environment(self) -> dict[str, Any]:
        """The context as a results file has it."""
        return encoding.encode_environment(self.context)

    def counts(self) -> Counter[Status]:
        return Counter(result.status for result in self.results)

    def verdict(self) -> Outcome:
        """The exit status, and the reason for it."""
        return outcome(self.context, self.results)

    @property
    def exit_status(self) -> int:
        return self.verdict().status

    @property
    def not_tested(self) -> list[str]:
        return not_tested(self.context, self.results)

    @property
    def files(self) -> tuple[CheckedFile, ...]:
        """The models that it is about, each with its own verdict."""
        context = self.context
        if not context.model:
            return context.files
        path = str(context.model.get("path"))
        return (CheckedFile(path, *self.verdict(), context.remarks, context.not_tested),)

    def assert_passed(self) -> None:
        """Raise an AssertionError with the causes and their remedies, unless the gate passes."""
        __tracebackhide__ = True  # pytest then shows the caller's line.
        if self.exit_status:
            raise AssertionError(f"{self.verdict().reason}\n{self}")

    def overview(self) -> Overview:
        return overview_of(self.context, self.results, self.files)

    def to_json(self) -> str:
        return encoding.to_json(self.context, self.results, self.verdict(), self.not_tested)

    def __str__(self) -> str:
        return plain(summary_lines(self.overview(), verbose=False))

    def __repr__(self) -> str:
        return f"<Report: {self.verdict().reason} ({tally(self.counts())})>"
