"""Every scenario, in the order of the report."""

from collections.abc import Callable, Iterator

from ..interface.signature import Signature
from . import (
    against,
    batch,
    cached,
    causal,
    dynamic_axes,
    generation,
    lengths,
    long_sequence,
    own_inputs,
    packed,
    padding,
    plain,
)
from .maker import TrialMaker
from .samples import Padding
from .trial import CROSS, LENGTH, Trial

Scenario = Callable[[TrialMaker], Iterator[Trial]]
SCENARIOS: tuple[Scenario, ...] = (
    plain.trials,
    padding.trials,
    causal.trials,
    cached.trials,
    generation.trials,
    batch.trials,
    packed.trials,
    dynamic_axes.trials,
    long_sequence.trials,
    lengths.trials,
    own_inputs.trials,
)
AGREEMENT, AGAINST, HALF_PRECISION = "agreement", against.SCENARIO, "half precision"
"""The scenarios that compare two evaluations of one sample."""


def plan_trials(
    signature: Signature, paddings: tuple[Padding, ...], has_original: bool
) -> list[Trial]:
    make = TrialMaker(signature, paddings)
    trials = [trial for scenario in SCENARIOS for trial in scenario(make)]
    trials += [_agreement(trial) for trial in trials if trial.agreement]
    return [*trials, *against.trials(make)] if has_original else trials


def _agreement(trial: Trial) -> Trial:
    tags = tuple(tag for tag in trial.tags if tag in (CROSS, LENGTH))
    return Trial(
        AGREEMENT, trial.agreement, "agreement", trial.first, optional=trial.optional, tags=tags
    )
