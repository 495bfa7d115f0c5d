"""From a symptom to a finding."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache

from ..evaluate.failures import NodeFailed
from ..evaluate.flaws import Flaw
from ..evaluate.gaps import Gap
from ..findings import causes
from ..findings.finding import Finding
from ..original.protocol import Original
from ..scenarios.samples import Sample, unpadded
from ..scenarios.trial import LENGTH, Trial
from ..verdict.deciding import Decider
from ..verdict.verdicts import (
    AllNoise,
    GraphIsFlawed,
    GraphMoves,
    OriginalFails,
    RunIsFlawed,
    RunIsOff,
    Symptom,
    UnlikeOriginal,
)
from .divergence import explain_divergence
from .masking import explain_leak
from .not_finite import explain_not_finite
from .overflow import find_overflow
from .unlike_original import Differences

_INHERITED = "the original does the same, so the export is not to blame"


class Explainer:
    def __init__(
        self, decider: Decider, original: Original | None, moved: Collection[Trial]
    ) -> None:
        """`moved` are the trials in which any runtime moved at all."""
        self.decider, self.oracle = decider, decider.oracle
        self._differences = Differences(self.oracle, original) if original else None
        self.moved = [trial for trial in decider.trials if trial in moved]
        self._overflow: Finding | None = None
        self._of_graph: Callable[[Trial], Finding | None] = cache(self._explain_graph)

    def explain(self, trial: Trial, symptom: Symptom) -> Finding:
        try:
            return self._explain(trial, symptom)
        except NodeFailed as error:  # In an evaluation that was made only to find the place.
            return Finding(causes.GRAPH_FAILS, error.failure.node, str(error))

    def _explain(self, trial: Trial, symptom: Symptom) -> Finding:
        match symptom:
            case AllNoise():
                return Finding(causes.TOLERANCE_TOO_WIDE)
            case GraphIsFlawed(flaw):
                return self._graph_flaw(trial, flaw)
            case GraphMoves():
                finding = self._of_graph(trial)
                assert finding
                return finding
            case UnlikeOriginal(in_shape=True):
                return Finding(causes.DIFFERS_FROM_ORIGINAL)
            case UnlikeOriginal():
                assert self._differences
                return self._differences.explain(trial.first)
            case OriginalFails():
                return Finding(causes.ORIGINAL_FAILS)
            case RunIsFlawed(flaw):
                return self._run_flaw(flaw)
            case RunIsOff():
                return self._mishandled_padding(trial) or self._overflow_or_runtime(trial.first)

    def _explain_graph(self, trial: Trial) -> Finding | None:
        """None if the graph itself does not fail the trial."""
        verdict = self.decider.inherent(trial).verdict
        if verdict is None or verdict.symptom is None:
            return None
        if not isinstance(verdict.symptom, GraphMoves):
            return self._explain(trial, verdict.symptom)
        direct = (other for other in self.moved if _shows_more_directly(other, trial))
        root = next(filter(None, map(self._of_graph, direct)), None)
        return root or self._movement(trial, verdict.symptom.gap)

    def _movement(self, trial: Trial, gap: Gap) -> Finding:
        if trial.kind in ("padding", "future", "batch"):
            finding = explain_leak(self.oracle, trial, gap)
        else:
            finding = explain_divergence(self.oracle, trial, gap)
        if self._differences and self._differences.original_moves_too(trial):
            return replace(finding, detail=_INHERITED)
        return finding

    def _graph_flaw(self, trial: Trial, flaw: Flaw) -> Finding:
        if flaw.kind in ("nan", "minus-infinity"):
            return explain_not_finite(self.oracle, flaw)
        if isinstance(flaw.error, NodeFailed):
            node = flaw.error.failure.node
            limit = self.oracle.signature.lengths.limit
            if LENGTH in trial.tags and limit != self.oracle.signature.sizes["query"]:
                return Finding(
                    causes.LENGTH_LIMIT, node, f"it runs up to {limit} tokens" if limit else ""
                )
            if flaw.sample.sizes == unpadded(self.oracle.signature).sizes:
                return Finding(causes.GRAPH_FAILS, node)
            return Finding(causes.FROZEN_AXIS, node)
        return Finding(causes.FROZEN_AXIS if flaw.kind == "length" else causes.WRONG_SHAPE)

    def _run_flaw(self, flaw: Flaw) -> Finding:
        if flaw.kind == "refused":
            return Finding(causes.REFUSED)
        if flaw.kind == "dtype":
            return Finding(causes.WRONG_SHAPE)
        if flaw.kind in ("nan", "minus-infinity"):
            return self._overflow_or_runtime(flaw.sample)
        return Finding(causes.RUNTIME_DIFFERS)

    def _mishandled_padding(self, trial: Trial) -> Finding | None:
        """Where the graph mishandles padding, runtimes need not mishandle it alike."""
        if trial.kind != "agreement":
            return None
        twins = (t for t in self.decider.trials if t.kind == "padding" and t.first is trial.first)
        return next(filter(None, map(self._of_graph, twins)), None)

    def _overflow_or_runtime(self, sample: Sample) -> Finding:
        if unbounded := self.oracle.network.unbounded_quantizers():
            return Finding(causes.MASK_QUANTIZED, unbounded[0])
        if self.oracle.is_half and not self._overflow:
            self._overflow = find_overflow(self.oracle, sample)
        return self._overflow or Finding(causes.RUNTIME_DIFFERS)


def _shows_more_directly(direct: Trial, trial: Trial) -> bool:
    """One fault fails trials of several kinds. It is named by the one that shows it directly."""
    if direct.kind == "cache":
        follows_a_cache = trial.kind in ("resumed", "slots") or (
            trial.kind == "padding" and trial.first.past > 0
        )
        return follows_a_cache and not direct.first.has_padding
    if direct.kind == "padding":
        return trial.kind in ("shifted", "resumed") or (
            trial.kind in ("shorter", "cache") and trial.first.has_padding
        )
    if direct.kind == "batch":
        return trial.kind in ("padding", "alone", "shorter", "shifted")
    return direct.kind == "future" and trial.kind in ("shorter", "cache", "shifted", "resumed")
