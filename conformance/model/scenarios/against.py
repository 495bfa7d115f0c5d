"""Further samples on which to compare with the original, which may differ at any length."""

from collections.abc import Iterator

from . import far
from .long_sequence import LONG
from .maker import TrialMaker
from .samples import Sample, unpadded
from .trial import LENGTH, Trial

SCENARIO = "against"
_SHORT, _MIDDLE, _FAR = 300, 1100, 8200
"""What goes wrong at a length stays wrong past it, so few rungs are needed. The lower ones are for
half types, whose noise grows with the positions."""


def trials(make: TrialMaker) -> Iterator[Trial]:
    signature, usual = make.signature, make.usual
    if signature.varies("query") and signature.varies("past"):
        length = usual.sizes["keys"]
        yield Trial(SCENARIO, "one query", "agreement", usual.part(length - 1, length))
        several = far.one_row(signature, {}).part(length // 2, length)
        yield Trial(SCENARIO, "filled cache", "agreement", several)
    if signature.varies("batch") and usual.sizes["batch"] > 1:
        yield Trial(SCENARIO, "one row", "agreement", unpadded(signature, {"batch": 1}))
    for name, sample in dict(_ladder(make)).items():
        yield Trial(SCENARIO, name, "agreement", sample, optional=True, tags=(LENGTH,))


def _ladder(make: TrialMaker) -> Iterator[tuple[str, Sample]]:
    signature, lengths = make.signature, make.signature.lengths
    if signature.varies("memory"):
        yield f"memory of {_SHORT}", far.one_row(signature, {"memory": _SHORT})
    if signature.has_padders and (
        sample := far.by_prefill(signature, min(LONG, lengths.reachable))
    ):
        yield "long padding", make.pad_every_side(sample, "holes", "right")
    top = min(_FAR, lengths.reachable)
    # A long prefill is dear. It is needed only where nothing else reaches or names those lengths.
    is_needed = not signature.varies("past") and not lengths.claimed
    prefill_top = min(top, lengths.by_prefill, top if is_needed else _MIDDLE)
    for length in (min(_SHORT, prefill_top), prefill_top):
        if sample := far.by_prefill(signature, length):
            yield f"prefill of {length}", sample
    cached = min(top, lengths.by_cache)
    if sample := far.after_a_cache(signature, cached):
        yield f"cache of {cached}", sample
    if max(prefill_top, cached if sample else 0) < top and signature.having("positions"):
        yield f"position {top}", far.moved_to(signature, top)
