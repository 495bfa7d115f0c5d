"""The usual sample, with no padding."""

from collections.abc import Iterator

from .maker import TrialMaker
from .trial import Trial

SCENARIO = "unpadded"


def trials(make: TrialMaker) -> Iterator[Trial]:
    yield Trial(SCENARIO, "usual", "run", make.usual, agreement=SCENARIO)
