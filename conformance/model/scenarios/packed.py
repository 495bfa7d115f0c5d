"""Sequences that lie end to end in one row may not see each other."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .maker import TrialMaker
from .trial import Trial

SCENARIO = "packed sequences"


def trials(make: TrialMaker) -> Iterator[Trial]:
    usual = make.usual
    for port in make.signature.having("boundaries")[:1]:
        (count,) = port.shape(make.signature.sizes)
        boundaries = usual.boundaries(count)
        if len(boundaries) > 2 and boundaries[1] > 0:
            is_first = np.broadcast_to(
                np.arange(boundaries[-1]) < boundaries[1], usual.real["main"].shape
            )
            others = tuple(replace(usual, changed={"main": at}) for at in (is_first, ~is_first))
            yield Trial(SCENARIO, "neighbours", "packed", usual, others)
