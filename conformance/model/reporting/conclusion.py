"""How one trial ended on one runtime, and why."""

from dataclasses import dataclass

from ..findings.finding import Finding
from ..scenarios.trial import Trial
from ..verdict.verdicts import Verdict


@dataclass(frozen=True)
class Conclusion:
    runtime: str
    scenario: str
    name: str
    verdict: Verdict
    finding: Finding | None = None
    trial: Trial | None = None
    """None if it is about the file as a whole."""

    @property
    def case(self) -> str:
        """The first part of its id."""
        return "-".join(f"{self.scenario} {self.name}".split())


def in_trial(
    runtime: str, trial: Trial, verdict: Verdict, finding: Finding | None = None
) -> Conclusion:
    return Conclusion(runtime, trial.scenario, trial.name, verdict, finding, trial)
