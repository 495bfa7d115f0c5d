"""A decoder's later tokens may not move its earlier ones."""

from collections.abc import Iterator

from .maker import TrialMaker
from .trial import Trial

SCENARIO = "causal"


def trials(make: TrialMaker) -> Iterator[Trial]:
    return make.other_future(SCENARIO, "usual", make.usual)
