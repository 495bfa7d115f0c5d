"""Padding, causality and the cache again, past the first tile of a kernel."""

from collections.abc import Iterator
from dataclasses import replace

from ..interface.signature import NamedAxis, Sizes
from .maker import TrialMaker
from .samples import unpadded
from .trial import Trial

SCENARIO = "long sequence"
LONG = 67
"""More than the usual tile of 64, and no multiple of a smaller one."""
_LENGTHS: tuple[NamedAxis, ...] = ("query", "memory")


def trials(make: TrialMaker) -> Iterator[Trial]:
    # A position table may rightly end before that.
    return (replace(trial, optional=True) for trial in _at_length(make))


def _at_length(make: TrialMaker) -> Iterator[Trial]:
    signature = make.signature
    sizes: Sizes = {axis: LONG for axis in _LENGTHS if signature.varies(axis)}
    if not sizes or (signature.capacity or LONG) < LONG:
        return
    if signature.varies("batch") and signature.sizes["batch"] > 2:
        sizes["batch"] = 1
    sample = unpadded(signature, sizes)
    yield make.other_padding(
        SCENARIO, make.name_of_padding, make.pad_every_side(sample, "holes", "right")
    )
    yield from make.other_future(SCENARIO, "causal", sample)
    if signature.varies("past") and signature.varies("query") and signature.returns_its_cache:
        yield make.in_steps(SCENARIO, "cache", sample, sample.sizes["keys"] - 3)
