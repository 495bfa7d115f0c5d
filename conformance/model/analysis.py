"""A verdict on everything that the runtimes gave, and a cause for each failure."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from ..results.result import EMULATION
from .evaluate.failures import NodeFailed, TooLarge
from .evaluate.observation import Observation, Run
from .evaluate.oracle import Oracle
from .evaluate.stepper import stepper_for
from .interface.signature import Signature
from .locate.explaining import Explainer
from .original.opening import open_original
from .original.protocol import Original
from .reporting.conclusion import Conclusion, in_trial
from .reporting.evidence import Evidence, evidence_of
from .request import Request
from .scenarios.registry import AGAINST, HALF_PRECISION
from .scenarios.trial import Trial
from .verdict.against import against_original
from .verdict.deciding import Decider
from .verdict.verdicts import GraphIsFlawed, RunIsFlawed, Verdict

Observations = Sequence[dict[str, Observation]]
"""For each trial in turn, by runtime."""


class Analysis:
    """It lives in the analyst from the plan of the trials to their verdicts."""

    def __init__(self, request: Request, signature: Signature, trials: list[Trial]) -> None:
        self._request, self._trials = request, trials
        self._oracle = Oracle(stepper_for(request.path), signature)

    @cached_property
    def _original(self) -> Original | None:
        against = self._request.against
        return open_original(against, self._oracle) if against else None

    def work_ahead(self, index: int) -> None:
        """Evaluate what this trial's verdict will need, whatever the runtimes give."""
        sample, oracle = self._trials[index].first, self._oracle
        # These errors are met again, and reported, when the verdict is reached.
        with suppress(NodeFailed, TooLarge):
            oracle.sensitivity(sample, oracle.noise).draw_first()

    def conclude(self, observations: Observations) -> Iterator[Conclusion]:
        return _conclude(
            self._oracle, self._original, dict(zip(self._trials, observations, strict=True))
        )


def _conclude(
    oracle: Oracle, original: Original | None, seen: dict[Trial, dict[str, Observation]]
) -> Iterator[Conclusion]:
    decider = Decider(oracle, list(seen))
    moved = [trial for trial, by in seen.items() if any(each.moved for each in by.values())]
    explainer = Explainer(decider, original, moved)

    def explained(runtime: str, trial: Trial, verdict: Verdict) -> Conclusion:
        finding = explainer.explain(trial, verdict.symptom) if verdict.symptom else None
        return in_trial(runtime, trial, verdict, finding)

    for trial, by_runtime in seen.items():
        is_only_for_the_original = trial.scenario == AGAINST
        for runtime, observation in () if is_only_for_the_original else by_runtime.items():
            yield explained(runtime, trial, decider.on_runtime(trial, observation))
        if trial.kind != "agreement":
            continue
        for runtime, observation in by_runtime.items():
            if original and (is_only_for_the_original or not observation.flaw):
                verdict = against_original(decider, original, trial, observation)
                yield replace(explained(runtime, trial, verdict), scenario=AGAINST)
        if oracle.is_half and not is_only_for_the_original and not oracle.flaw_in(trial):
            verdict = decider.emulated(trial)
            yield replace(explained(EMULATION, trial, verdict), scenario=HALF_PRECISION)


def evidence(
    request: Request, signature: Signature, failure: Conclusion, run: Run
) -> Evidence | None:
    """For a failure of a trial on a runtime."""
    assert failure.trial
    trial, oracle = failure.trial, Oracle(stepper_for(request.path), signature)
    source: Oracle | Original = oracle
    if request.against and failure.scenario == AGAINST:
        source = open_original(request.against, oracle)
    is_flawed = isinstance(failure.verdict.symptom, GraphIsFlawed | RunIsFlawed)
    expected = source.outputs(trial.first) if trial.kind == "agreement" and not is_flawed else None
    try:
        return evidence_of(source.signature, trial, run, expected, source.tolerance(trial.first))
    except NodeFailed:
        return None
