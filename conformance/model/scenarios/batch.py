"""A row may not depend on the other rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .maker import TrialMaker
from .samples import Sample, unpadded
from .trial import Trial

SCENARIO = "batch"


def trials(make: TrialMaker) -> Iterator[Trial]:
    usual = make.usual
    batch = usual.sizes["batch"]
    if batch == 1:
        return
    # The neighbours get other contents, and then other padding as well.
    others = (
        _among(make, usual, row=0),
        _among(make, make.pad_every_side(usual, "right"), row=batch - 1),
    )
    yield Trial(SCENARIO, "other rows", "batch", usual, others)
    if make.signature.varies("batch"):
        yield Trial(SCENARIO, "alone", "alone", usual, (unpadded(make.signature, {"batch": 1}),))


def _among(make: TrialMaker, neighbours: Sample, row: int) -> Sample:
    """One row of the usual sample, and changed rows with the padding of `neighbours`."""
    is_kept = np.arange(neighbours.sizes["batch"])[:, None] == row
    real = {
        side: table | is_kept if make.pads_each_row(side) else make.usual.real[side]
        for side, table in neighbours.real.items()
    }
    changed = {side: np.broadcast_to(~is_kept, table.shape) for side, table in real.items()}
    return replace(make.usual, real=real, changed=changed)
