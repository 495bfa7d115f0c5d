"""From what a runtime gave in a trial to a verdict."""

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
from ..evaluate.tolerance import Comparison
from ..scenarios import plain
from ..scenarios.trial import Trial
from .comparing import failure, misshapen, within
from .poolers import reads_a_padded_token
from .verdicts import (
    AllNoise,
    GraphIsFlawed,
    GraphMoves,
    RunIsFlawed,
    RunIsOff,
    Symptom,
    Verdict,
    not_compared,
)

_POOLER = "A pooled output reads the first or last token, so it needs that token to be real."
_ON_PADDING = "Padded tokens and empty rows differ by a finite amount; real tokens agree."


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
        self._caches = self.signature.cache_outputs
        self.inherent: Callable[[Trial], Inherent] = cache(self._inherent)

    def on_runtime(self, trial: Trial, seen: Observation) -> Verdict:
        if seen.flaw:
            return self.flawed(trial, seen.flaw, trial.optional)
        if trial.kind == "run":
            return Verdict("pass", compared=True)
        try:
            if trial.kind == "agreement":
                return self._agreement(trial, seen.outputs)
            return self._steadiness(trial, seen.gaps)
        except NodeFailed as error:
            return self._graph_flawed(refusal(trial.first, error), trial.optional)

    def emulated(self, trial: Trial) -> Verdict:
        """With every half tensor really stored in its type. It is no runtime's comparison."""
        sample = trial.first
        seen = self.oracle.emulate(sample, stored_in_half(self.oracle.stepper))
        if seen.flaw:
            verdict = Verdict(
                "fail", RunIsOff(), detail=seen.flaw.text, witness=sample, compared=False
            )
        else:
            verdict = within(self.signature, self.oracle.tolerance(sample), seen.gaps)
        return replace(verdict, compared=False)

    def _steadiness(self, trial: Trial, gaps: list[Gap]) -> Verdict:
        if not gaps and trial.first.has_empty_row:
            # With no other row, all that is claimed is that the empty one gives sound outputs.
            return Verdict("pass", compared=True)
        strict = within(self.signature, self.oracle.strict_tolerance(trial), gaps)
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
        verdict = within(self.signature, self.oracle.tolerance(trial.first), others)
        if inherent.poolers and verdict.status != "fail":
            return replace(verdict, note=_POOLER)
        return verdict

    def _inherent(self, trial: Trial) -> Inherent:
        seen = self.oracle.observe(trial)
        if seen.flaw:
            return Inherent(self._graph_flawed(seen.flaw, trial.optional))
        moved = [c for c in self.oracle.strict_tolerance(trial).compare(seen.gaps) if c.exceeds]
        poolers = set()
        for each in sorted(moved, key=self._tells_more, reverse=True):
            if not reads_a_padded_token(self.oracle, self.trials, trial, each.gap):
                return Inherent(failure(GraphMoves(each.gap), each))
            poolers.add(each.gap.output)
        return Inherent(poolers=frozenset(poolers))

    def _tells_more(self, comparison: Comparison) -> tuple[bool, bool, float]:
        port = self.signature.output(comparison.gap.output)
        return not port.holds_labels, port.layout != "pooled", comparison.ratio

    def _agreement(self, trial: Trial, outputs: Tensors) -> Verdict:
        """A runtime's outputs against the graph's own."""
        sample, signature = trial.first, self.signature
        expected = self.oracle.outputs(sample)
        if text := misshapen(signature, sample, expected, outputs):
            symptom = RunIsFlawed(Flaw("shape", text, sample))
            return Verdict("fail", symptom, detail=text, witness=sample, compared=True)
        tolerance = self.oracle.tolerance(sample)
        found = agreement_gaps(signature, sample, expected, outputs)
        results = [gap for gap in found if gap.output not in self._caches]
        # With dropout left on, which has its own finding, no two evaluations agree.
        can_measure = trial.name == plain.SCENARIO and not self.oracle.network.active_dropouts()
        if can_measure and (drowned := tolerance.drowned(results)):
            return Verdict("fail", AllNoise(), detail=drowned, compared=False)
        verdict = within(signature, tolerance, found)
        if verdict.status == "pass":
            on_padding = agreement_gaps(signature, sample, expected, outputs, on_padding=True)
            if tolerance.overall_ratio(on_padding) > 1:
                return replace(verdict, note=_ON_PADDING)
        if verdict.status == "fail" and (flaw := self.oracle.flaw_in(trial)):
            return replace(verdict, symptom=GraphIsFlawed(flaw))
        return verdict

    def flawed(self, trial: Trial, flaw: Flaw, is_optional: bool) -> Verdict:
        if isinstance(flaw.error, Unavailable):
            return not_compared("unavailable", flaw.text)
        if isinstance(flaw.error, Unsupported):
            return not_compared("unsupported", flaw.text)
        if own := self.oracle.flaw_in(trial):
            verdict = self._graph_flawed(own, is_optional)
        else:
            verdict = self._flaw_failure(RunIsFlawed(flaw), flaw)
        return replace(verdict, compared=verdict.status == "fail" and flaw.kind != "refused")

    def _graph_flawed(self, flaw: Flaw, is_optional: bool) -> Verdict:
        """A graph is excused only by a trial that is optional, or by an operator's stated limit."""
        if isinstance(flaw.error, NodeFailed):
            failure = flaw.error.failure
            if failure.limit:
                return not_compared(
                    "unsupported", f"past a limit of {failure.node}: {failure.limit}"
                )
            if is_optional:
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


def _neighbours_note(gaps: list[Gap]) -> str | None:
    gap = max(gaps, key=lambda gap: gap.size, default=None)
    if gap is None or not gap.size:
        return None
    return (
        f"The rows of a batch share a scale of quantization, so {gap.output} moves by up to"
        f" {gap.size:.2g} with its neighbours. The allowance would hide a leak of that size."
    )
