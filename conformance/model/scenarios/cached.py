"""Decoding after a cache must give what prefill gives."""

from collections.abc import Iterator

from . import causal
from .maker import TrialMaker, with_agreement
from .samples import unpadded
from .trial import Trial

SCENARIO = "cached decoding"
_STEPS = 3
"""A prefill and two single queries."""


def trials(make: TrialMaker) -> Iterator[Trial]:
    signature, usual = make.signature, make.usual
    if not signature.varies("past"):
        return
    if usual.past:
        yield Trial(SCENARIO, "empty cache", "run", unpadded(signature, {"past": 0}), optional=True)
    if not signature.varies("query") or usual.sizes["query"] < _STEPS:
        return
    length = usual.sizes["keys"]
    middle = (usual.past + length) // 2
    filled = usual.part(middle, length)
    padded_cache = make.pad_every_side(filled, "left")
    yield with_agreement(make.other_padding(SCENARIO, "padded cache", padded_cache))
    yield from make.other_future(causal.SCENARIO, "filled cache", filled)
    if signature.returns_its_cache:
        yield make.in_steps(SCENARIO, "one query", usual, length - 2, length - 1)
        yield make.in_steps(SCENARIO, "several queries", usual, middle)
        if (padded := make.pad_every_side(usual, "left")).has_padding:
            yield make.in_steps(SCENARIO, "left padding", padded, length - 2, length - 1)
