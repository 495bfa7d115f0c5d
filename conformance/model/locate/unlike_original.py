"""Where a file begins to differ from its original: at what length, and in which layer."""

import time
from dataclasses import replace
from functools import cached_property

from ..evaluate.failures import NodeFailed
from ..evaluate.gaps import Answer, gaps
from ..evaluate.layers import layers_of
from ..evaluate.observation import agreement_gaps, steady_in
from ..evaluate.oracle import Oracle
from ..findings import causes
from ..findings.finding import Finding, Onset, Parting
from ..original.protocol import Original, OriginalFailed
from ..original.weights import has_other_weights
from ..scenarios import far
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample
from ..scenarios.trial import Trial
from .layer_differences import first_difference

_SECONDS_TO_SEARCH = 60
_PAST_THE_ONSET = 8
"""A layer's difference is plainer a few tokens after it begins."""


class Differences:
    def __init__(self, file: Oracle, original: Original) -> None:
        self._file, self._original, self._signature = file, original, file.signature
        self._known: dict[str, tuple[int, Finding]] = {}

    def explain(self, sample: Sample) -> Finding:
        if self._has_other_weights:
            return Finding(causes.OTHER_WEIGHTS)
        for condition, plainer in self._plainer_samples(sample).items():
            shortest, finding = self._known.get(condition, (0, None))
            if finding and _length(sample) >= shortest:
                return finding
            if plainer is sample or self._differs(plainer):
                self._known[condition] = self._explained(plainer, condition)
                return self._known[condition][1]
        raise AssertionError("the sample itself is among them")

    def original_moves_too(self, trial: Trial) -> bool:
        """Whether it breaks the same property as the file."""
        original, first = self._original, trial.first
        if trial.passes_caches_on:
            return False
        try:
            expected = Answer(first, original.outputs(first))
            found = [
                gap
                for other in trial.others
                for gap in gaps(
                    steady_in(original.signature, trial, other),
                    expected,
                    Answer(other, original.outputs(other)),
                )
            ]
            return original.tolerance(first).is_exceeded(found)
        except OriginalFailed:
            return False

    @cached_property
    def _has_other_weights(self) -> bool:
        is_always_off = self._differs(far.one_row(self._signature, {}))
        matrices = self._file.network.matrices(), self._original.matrices()
        return bool(is_always_off) and has_other_weights(*matrices)

    def _plainer_samples(self, sample: Sample) -> dict[str, Sample]:
        """By the condition that each adds to those before it. The last is the sample itself."""
        signature, found = self._signature, dict[str, Sample]()
        one_row = far.one_row(signature, {axis: sample.sizes[axis] for axis in ("query", "past")})
        if sample.past or sample.first_position:
            found[""] = far.by_prefill(signature, _length(sample)) or one_row
        if sample.first_position:
            return found | {"positions": sample}
        found["cache" if sample.past else ""] = one_row
        return found | {"padding" if sample.has_padding else "sample": sample}

    def _explained(self, sample: Sample, condition: str) -> tuple[int, Finding]:
        onset, shortest = Onset(), 0
        if condition in ("padding", "sample"):
            onset = Onset(only="with padding" if sample.has_padding else "on some inputs")
        elif self._at_length(sample, _length(sample)):
            agrees, shortest = self._onset(sample)
            could_prefill = far.by_prefill(self._signature, shortest) is not None
            onset = Onset(
                agrees, shortest, "after a cache" if sample.past and could_prefill else ""
            )
            length = max(shortest + _PAST_THE_ONSET, self._signature.sizes["query"])
            sample = self._at_length(sample, min(length, _length(sample))) or sample
        return shortest, Finding(causes.DIFFERS_FROM_ORIGINAL, self._parting(sample, onset))

    def _onset(self, sample: Sample) -> tuple[int, int]:
        """A length that agrees, or 0, and the next that differs. Short ones are cheap to try."""
        low, agrees, differs = 0, 0, _length(sample)
        deadline = time.monotonic() + _SECONDS_TO_SEARCH
        while differs - low > 1 and time.monotonic() < deadline:
            length = min(2 * low + 1, (low + differs) // 2)
            shorter = self._at_length(sample, length)
            verdict = self._differs(shorter) if shorter else None
            if verdict:
                differs = length
            else:
                low, agrees = length, agrees if verdict is None else length
        return agrees, differs

    def _at_length(self, like: Sample, length: int) -> Sample | None:
        if like.first_position:
            start = length - like.sizes["keys"]
            return replace(like, first_position=start) if start >= 0 else None
        if like.past:
            return far.after_a_cache(self._signature, length, queries=1)
        return far.in_one_step(self._signature, length)

    def _differs(self, sample: Sample) -> bool | None:
        """None if either side does not run on it."""
        original = self._original
        try:
            expected, actual = original.outputs(sample), self._file.outputs(sample)
            found = agreement_gaps(original.signature, sample, expected, actual)
            return original.tolerance(sample).is_exceeded(found)
        except (OriginalFailed, NodeFailed):
            return None

    def _parting(self, sample: Sample, onset: Onset) -> Parting:
        file, tensors = self._file, feed(self._signature, sample)
        try:
            ours = layers_of(file.stepper, tensors), layers_of(file.stepper, tensors, file.noise)
            theirs = self._original.layers(sample, False), self._original.layers(sample, True)
        except (OriginalFailed, NodeFailed) as error:
            return Parting("an unknown site", onset, str(error))
        if len(ours[0]) != len(theirs[0]) or not ours[0]:
            counts = f"{len(ours[0])} sites were found here, and {len(theirs[0])} in the original"
            return Parting("an unknown site", onset, counts)
        if (found := first_difference(sample, ours, theirs, file.safety)) is None:
            return Parting("a node after the last attention site", onset)
        index, difference = found
        subject = "it" if self._signature.has_memory else f"layer {index}"
        return Parting(ours[0][index].site or "a site", onset, f"{subject} {difference}")


def _length(sample: Sample) -> int:
    return sample.first_position + sample.sizes["keys"]
