"""From what a runtime gave in a trial to a verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from ....runners.base import Unavailable, Unsupported
from ....spec.dtypes import Tensors
from ..evaluate.failures import NodeFailed
from ..evaluate.flaws import Flaw, refusal
from ..evaluate.gaps import Gap
from ..evaluate.noise import stored_in_half
from ..evaluate.observation import Observation, agreement_gaps
from ..evaluate.oracle import Oracle
from ..evaluate.tolerance import Comparison, Tolerance, worst
from ..scenarios import plain
from ..scenarios.trial import Trial
from .poolers import reads_a_padded_token
from .verdicts import (
    AllNoise,
    GraphIsFlawed,
    GraphMoves,
    RunIsFlawed,
    RunIsOff,
    Symptom,
    UnlikeOriginal,
    Verdict,
    not_compared,
)

_POOLER = "A pooled output reads the first or last token, so it needs that token to be real."
_ON_PADDING = "Padded tokens and empty rows differ by a finite amount; real tokens agree."
_VACUOUS = "Rounding alone changes this model's outputs too much for some of them to be judged."


@dataclass(frozen=True)
class Inherent:
    """What the graph itself does in a trial, which is the same for every runtime."""

    verdict: Verdict | None = None
    """None if the graph holds steady."""
    poolers: frozenset[str] = frozenset()
    """The outputs that move, and rightly."""


class Decider:
    def __init__(self, oracle: Oracle, trials: Sequence[Trial]) -> None:
        self.oracle, self.signature, self.trials = oracle, oracle.signature, trials
        self._caches = {port.present for port in self.signature.inputs}
        self.inherent: Callable[[Trial], Inherent] = cache(self._inherent)

    def on_runtime(self, trial: Trial, seen: Observation) -> Verdict:
        if seen.flaw:
            return self._flawed(trial, seen.flaw)
        if trial.kind == "run":
            return Verdict("pass")
        try:
            if trial.kind == "agreement":
                return self._agreement(trial, seen.outputs, self.oracle)
            return self._steadiness(trial, seen.gaps)
        except NodeFailed as error:
            return self._graph_flawed(trial, refusal(trial.first, error))

    def against(self, trial: Trial, seen: Observation, original: Oracle) -> Verdict:
        try:
            return self._agreement(trial, seen.outputs, original)
        except NodeFailed as error:
            return not_compared("unsupported", f"with --against, {error}")

    def emulated(self, trial: Trial) -> Verdict:
        """With every half tensor really stored in its type. It is no runtime's comparison."""
        sample = trial.first
        seen = self.oracle.emulate(sample, stored_in_half(self.oracle.stepper))
        if seen.flaw:
            verdict = Verdict("fail", RunIsOff(), detail=seen.flaw.text, witness=sample)
        else:
            verdict = self._within(self.oracle.tolerance(sample), seen.gaps)
        return replace(verdict, compared=False)

    def _steadiness(self, trial: Trial, gaps: list[Gap]) -> Verdict:
        if not gaps and not trial.first.has_empty_row:
            return not_compared("unsupported", "no output can be compared")
        strict = self._within(self.oracle.strict_tolerance(trial), gaps)
        if strict.status == "pass" and trial.kind == "batch" and self.oracle.network.is_quantized:
            return replace(
                strict, note=_neighbours_note([g for g in gaps if g.output not in self._caches])
            )
        if strict.status != "fail":
            return strict
        inherent = self.inherent(trial)
        if inherent.verdict:
            return inherent.verdict
        others = [gap for gap in gaps if gap.output not in inherent.poolers]
        verdict = self._within(self.oracle.tolerance(trial.first), others)
        if inherent.poolers and verdict.status == "pass":
            return replace(verdict, note=_POOLER)
        return verdict

    def _inherent(self, trial: Trial) -> Inherent:
        seen = self.oracle.observe(trial)
        if seen.flaw:
            return Inherent(self._graph_flawed(trial, seen.flaw))
        moved = [c for c in self.oracle.strict_tolerance(trial).compare(seen.gaps) if c.exceeds]
        poolers = set()
        for each in sorted(moved, key=self._tells_more, reverse=True):
            if not reads_a_padded_token(self.oracle, self.trials, trial, each.gap):
                return Inherent(_failure(GraphMoves(each.gap), each))
            poolers.add(each.gap.output)
        return Inherent(poolers=frozenset(poolers))

    def _tells_more(self, comparison: Comparison) -> tuple[bool, bool, float]:
        port = self.signature.output(comparison.gap.output)
        return not port.holds_labels, port.layout != "pooled", comparison.ratio

    def _agreement(self, trial: Trial, outputs: Tensors, source: Oracle) -> Verdict:
        """A runtime's outputs against this graph's own, or against the original's."""
        sample, is_own = trial.first, source is self.oracle
        expected = source.outputs(sample)
        if text := _misshapen(source, expected, outputs):
            symptom = RunIsFlawed(Flaw("shape", text, sample)) if is_own else UnlikeOriginal(True)
            return Verdict("fail", symptom, detail=text, witness=sample)

        def gaps_to(actual: Tensors, on_padding: bool = False) -> list[Gap]:
            return agreement_gaps(source.signature, sample, expected, actual, on_padding)

        tolerance = (
            source.tolerance(sample) if is_own else self.oracle.tolerance_against(source, sample)
        )
        found = gaps_to(outputs)
        if not found and not sample.has_empty_row:
            return not_compared("unsupported", "no output can be compared")
        main = [gap for gap in found if gap.output not in self._caches]
        is_usual = trial.name == plain.SCENARIO
        # With dropout left on, which has its own finding, no two evaluations agree.
        can_measure = is_own and is_usual and not self.oracle.network.active_dropouts()
        if can_measure and (text := tolerance.drowned(main)):
            return Verdict("fail", AllNoise(), detail=text, compared=False)
        verdict = self._within(tolerance, found)
        if verdict.status == "pass" and tolerance.allowance and not is_own and main:
            return replace(verdict, note=_loss_note(main) if is_usual else None)
        if verdict.status == "pass" and tolerance.overall_ratio(gaps_to(outputs, True)) > 1:
            return replace(verdict, note=_ON_PADDING)
        if verdict.status != "fail":
            return verdict
        if flaw := self.oracle.flaw_in(trial):
            return replace(verdict, symptom=GraphIsFlawed(flaw))
        if not is_own and tolerance.is_exceeded(gaps_to(self.oracle.outputs(sample))):
            return replace(verdict, symptom=UnlikeOriginal())
        return verdict

    def _within(self, tolerance: Tolerance, gaps: list[Gap]) -> Verdict:
        comparisons = tolerance.compare(gaps)
        if (largest := worst(comparisons)) is None:
            return Verdict("pass")
        if largest.exceeds:
            return _failure(RunIsOff(), largest)
        if any(each.is_vacuous and each.gap.output not in self._caches for each in comparisons):
            return not_compared("unsupported", _VACUOUS, note=_VACUOUS)
        return Verdict("pass", ratio=largest.ratio)

    def _flawed(self, trial: Trial, flaw: Flaw) -> Verdict:
        if isinstance(flaw.error, Unavailable):
            return not_compared("unavailable", flaw.text)
        if isinstance(flaw.error, Unsupported):
            return not_compared("unsupported", flaw.text)
        if own := self.oracle.flaw_in(trial):
            verdict = self._graph_flawed(trial, own)
        else:
            verdict = self._flaw_failure(RunIsFlawed(flaw), flaw)
        return replace(verdict, compared=verdict.status == "fail" and flaw.kind != "refused")

    def _graph_flawed(self, trial: Trial, flaw: Flaw) -> Verdict:
        """A graph is excused only by a trial that is optional, or by an operator's stated limit."""
        if isinstance(flaw.error, NodeFailed):
            failure = flaw.error.failure
            if failure.limit:
                return not_compared(
                    "unsupported", f"past a limit of {failure.node}: {failure.limit}"
                )
            if trial.optional:
                return not_compared("unsupported", f"past this graph's limits: {failure}")
        return self._flaw_failure(GraphIsFlawed(flaw), flaw)

    def _flaw_failure(self, symptom: Symptom, flaw: Flaw) -> Verdict:
        sizes = flaw.sample.sizes.items()
        varying = [
            f"{axis} {n}" for axis, n in sizes if axis != "keys" and self.signature.varies(axis)
        ]
        detail = f"with {', '.join(varying)}: {flaw.text}" if varying else flaw.text
        compared = flaw.kind != "refused"
        return Verdict("fail", symptom, detail=detail, witness=flaw.sample, compared=compared)


def _failure(symptom: Symptom, comparison: Comparison) -> Verdict:
    ratio = comparison.ratio if math.isfinite(comparison.ratio) else None
    return Verdict("fail", symptom, ratio, comparison.text, witness=comparison.gap.sample)


def _loss_note(gaps: list[Gap]) -> str:
    gap = max(gaps, key=lambda gap: gap.loss)
    return f"Quantization costs {gap.output} {gap.loss:.1%} of its norm, within its allowance."


def _neighbours_note(gaps: list[Gap]) -> str | None:
    gap = max(gaps, key=lambda gap: gap.size, default=None)
    if gap is None or not gap.size:
        return None
    return (
        f"The rows of a batch share a scale of quantization, so {gap.output} moves by up to"
        f" {gap.size:.2g} with its neighbours. The allowance would hide a leak of that size."
    )


def _misshapen(source: Oracle, expected: Tensors, actual: Tensors) -> str | None:
    for name in (port.name for port in source.signature.outputs):
        if expected[name].size and expected[name].shape != actual[name].shape:
            return f"{name} is {list(actual[name].shape)}, not {list(expected[name].shape)}"
    return None
