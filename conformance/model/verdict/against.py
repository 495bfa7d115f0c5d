"""From what a runtime gave on a sample, and what the original gives, to a verdict."""

from dataclasses import replace

from ....spec.dtypes import Tensors
from ..evaluate.failures import NodeFailed
from ..evaluate.gaps import Gap
from ..evaluate.observation import Observation, agreement_gaps
from ..original.protocol import CannotBeFed, Original, OriginalFailed, can_run
from ..scenarios import plain
from ..scenarios.trial import LENGTH, Trial
from .comparing import misshapen, within
from .deciding import Decider
from .verdicts import GraphIsFlawed, OriginalFails, UnlikeOriginal, Verdict, not_compared

_ORIGINAL_IS_NAN = "On some inputs the original itself gives NaN, so they were not compared."


def against_original(
    decider: Decider, original: Original, trial: Trial, seen: Observation
) -> Verdict:
    try:
        if seen.flaw:
            # Whatever the original takes is owed, and what both refuse is a limit.
            is_owed = not trial.optional or can_run(original, trial.first)
            return decider.flawed(trial, seen.flaw, is_optional=not is_owed)
        return _compared(decider, original, trial, seen.outputs)
    except CannotBeFed as error:
        return not_compared("unsupported", f"the original cannot be given this sample: {error}")
    except OriginalFailed as error:
        if trial.optional or LENGTH in trial.tags:
            note = f"The file runs at a size that the original refuses: {error}"
            return not_compared("unsupported", str(error), note)
        return Verdict("error", OriginalFails(), detail=str(error), compared=False)
    except NodeFailed as error:
        return not_compared("unsupported", f"the graph cannot be evaluated node by node: {error}")


def _compared(decider: Decider, original: Original, trial: Trial, outputs: Tensors) -> Verdict:
    sample, signature = trial.first, original.signature
    expected = original.outputs(sample)
    if text := misshapen(signature, sample, expected, outputs):
        return Verdict("fail", UnlikeOriginal(True), detail=text, witness=sample, compared=True)

    def gaps_to(actual: Tensors) -> list[Gap]:
        return agreement_gaps(signature, sample, expected, actual)

    if any(gap.size for gap in gaps_to(expected)):  # Only NaN differs from itself.
        return not_compared("unsupported", _ORIGINAL_IS_NAN, _ORIGINAL_IS_NAN)
    tolerance, found = original.tolerance(sample), gaps_to(outputs)
    verdict = within(signature, tolerance, found)
    if verdict.status == "pass" and tolerance.allowance and trial.name == plain.SCENARIO:
        results = [gap for gap in found if gap.output not in signature.cache_outputs]
        return replace(verdict, note=_loss_note(results or found))
    if verdict.status != "fail":
        return verdict
    if flaw := decider.oracle.flaw_in(trial):
        return replace(verdict, symptom=GraphIsFlawed(flaw))
    if tolerance.is_exceeded(gaps_to(decider.oracle.outputs(sample))):
        return replace(verdict, symptom=UnlikeOriginal())
    return verdict


def _loss_note(gaps: list[Gap]) -> str:
    gap = max(gaps, key=lambda gap: gap.loss)
    return f"Quantization costs {gap.output} {gap.loss:.1%} of its norm, within its allowance."
