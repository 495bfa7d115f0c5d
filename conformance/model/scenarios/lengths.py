"""The lengths at which this model can go wrong: past each threshold, and at its longest."""

from collections.abc import Iterator
from dataclasses import replace

from . import far
from .long_sequence import LONG
from .maker import TrialMaker
from .samples import Sample
from .trial import LENGTH, Trial

SCENARIO, ASKED = "lengths", "your lengths"
PAST_A_THRESHOLD = 4


def trials(make: TrialMaker) -> Iterator[Trial]:
    signature, lengths = make.signature, make.signature.lengths
    for threshold in lengths.thresholds:
        length = threshold + PAST_A_THRESHOLD
        sample = far.by_prefill(signature, length) or far.after_a_cache(signature, length)
        if sample and LONG < length <= lengths.reachable:
            # Decoding rightly differs from prefill across a rotary switch, but not a window.
            first_cut = threshold - 1 if threshold in lengths.windows else threshold + 1
            for trial in _at(make, SCENARIO, sample, first_cut):
                yield replace(trial, optional=length > (lengths.claimed or 0))
    for length in lengths.asked:
        if sample := far.in_one_step(signature, length) or far.after_a_cache(signature, length):
            yield from _at(make, ASKED, sample, max([length - 2, *_switches_below(make, length)]))
    yield from _longest(make)


def _switches_below(make: TrialMaker, length: int) -> list[int]:
    lengths = make.signature.lengths
    return [n + 1 for n in lengths.thresholds if n < length and n not in lengths.windows]


def _at(make: TrialMaker, scenario: str, sample: Sample, first_cut: int) -> Iterator[Trial]:
    signature, length = make.signature, sample.sizes["keys"]
    name, tags = str(length), (LENGTH,)
    yield Trial(scenario, name, "run", sample, tags=tags, agreement=f"{scenario} {name}")
    cuts = [cut for cut in range(first_cut, first_cut + 3) if sample.past < cut < length]
    if (
        cuts
        and signature.varies("query")
        and signature.varies("past")
        and signature.returns_its_cache
    ):
        found = [make.in_steps(scenario, f"{name} cache", sample, *cuts)]
    else:
        padded = make.pad_every_side(sample, "holes", "right")
        found = list(make.other_future(scenario, f"{name} causal", sample))
        found += (
            [make.other_padding(scenario, f"{name} {make.name_of_padding}", padded)]
            if padded.has_padding
            else []
        )
    yield from (replace(trial, tags=tags) for trial in found)


def _longest(make: TrialMaker) -> Iterator[Trial]:
    """It must run at the length that is claimed. If it is known to stop before, just past that."""
    signature, lengths = make.signature, make.signature.lengths
    length = lengths.claimed or lengths.limit
    if lengths.limit and lengths.claimed and lengths.limit < lengths.claimed:
        length = lengths.limit + 1
    if length and (sample := far.at_position(signature, length)):
        optional = lengths.claimed is None
        yield Trial(SCENARIO, "longest", "run", sample, optional=optional, tags=(LENGTH,))
