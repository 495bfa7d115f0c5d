"""Neither what the padding holds nor whether it is there may move a real token."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..interface.signature import Side
from .maker import TrialMaker, with_agreement
from .samples import Padding, Sample
from .trial import CROSS, Trial, steady_outputs

SCENARIOS: dict[Padding, str] = {
    "right": "right padding",
    "left": "left padding",
    "holes": "holed padding",
    "empty": "all-padding row",
}


def trials(make: TrialMaker) -> Iterator[Trial]:
    for side in make.usual.real:
        for trial in _of_one_side(make, side):
            tags = ("padding", *trial.tags, CROSS) if side == "memory" else ("padding", *trial.tags)
            yield with_agreement(replace(trial, tags=tags))


def _of_one_side(make: TrialMaker, side: Side) -> Iterator[Trial]:
    batch, length = make.usual.real[side].shape
    name = "self" if side == "main" else "cross"
    for style in make.styles(side, length):
        padded = make.pad(make.usual, side, style)
        yield make.other_padding(SCENARIOS[style], name, padded)
        if style == "right" and (short := _cut_to_first_row(make, padded, side)):
            scenario = SCENARIOS[style]
            yield Trial(scenario, f"{name} removed", "shorter", padded, (short,), optional=True)
    if make.signature.padders(side) and "empty" in make.paddings:
        real = make.usual.real[side].copy()
        real[batch // 2 if make.pads_each_row(side) else slice(None)] = False
        trial = make.other_padding(SCENARIOS["empty"], name, make.usual.padded(side, real))
        yield replace(trial, tags=("all-masked",))


def _cut_to_first_row(make: TrialMaker, padded: Sample, side: Side) -> Sample | None:
    """The sample without the padding of its first row. A longer row counts as changed."""
    signature, real = make.signature, padded.real[side]
    length = int(real[0].sum())
    can_be_shorter = signature.varies("query" if side == "main" else "memory")
    if not can_be_shorter or length <= padded.past or not steady_outputs(signature, "shorter"):
        return None
    is_cut = np.broadcast_to(real[:, length:].any(axis=1, keepdims=True), (len(real), length))
    return replace(padded.padded(side, real[:, :length]), changed={side: is_cut})
