"""All that a run found."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from . import encoding
from .coverage import not_tested
from .environment import Environment
from .outcome import Outcome, outcome
from .result import Result, Status


@dataclass(frozen=True)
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

    def to_json(self) -> str:
        return encoding.to_json(self.context, self.results, self.verdict(), self.not_tested)
