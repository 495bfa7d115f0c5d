"""How far the arithmetic of clause 10.2 can move linear attention. bound.py has the conventions."""

import numpy as np

from ..spec.dtypes import Tensors
from .linear import Recurrence
from .units import EXP_UNIT, SAFETY, SCALE_ROUNDINGS, SUM_UNIT

_OPERAND_ROUNDINGS = 6
"""Chunked forms round a term with its key, its decay, its rate, and as a product of two keys."""
_LONGEST_CHUNK = 128


def linear_bounds(a: Recurrence) -> Tensors:
    """The state is carried in float32, so a rounding to the dtype enters it only with a token."""
    precision, is_delta = a.problem.precision, "delta" in a.form.rule
    # A chunk takes each decay as a difference of two running sums of logarithms, in float32.
    steepest = _summed_decay(a)
    noise = _OPERAND_ROUNDINGS * precision.operand_unit**2 + (SUM_UNIT * steepest) ** 2
    # A chunk works from the state at its start, which may be larger than it is by then.
    largest = a.inputs["past_state"] ** 2
    var, variances = noise * largest, []
    for token, step in enumerate(a.steps):
        key_squared = a.inputs["k"][:, :, token, :, None] ** 2
        decay_squared = a.decays[:, :, token, :, None] ** 2
        largest = np.maximum(largest * decay_squared, step.state**2)
        sizes = step.written**2
        if is_delta:
            recalled = (key_squared * largest).sum(axis=-2)
            sizes = sizes + a.rates[:, :, token] ** 2 * (a.inputs["v"][:, :, token] ** 2 + recalled)
        var = var * decay_squared + noise * key_squared * sizes[..., None, :]
        var += EXP_UNIT**2 * largest
        # The delta rules move error between the rows of the state, and never enlarge it.
        mixed = np.maximum(var, var.mean(axis=-2, keepdims=True)) if is_delta else var
        variances.append(mixed + noise * largest)
    out_var = a.scale**2 * a.read(a.q**2, np.stack(variances, axis=2))
    underflow = 2 * precision.tiny * a.sizes.keys
    of_scale = (SCALE_ROUNDINGS + 1) * precision.operand_unit * abs(a.out)
    return {
        "out": SAFETY * np.sqrt(out_var) + of_scale + underflow,
        "present_state": SAFETY * np.sqrt(variances[-1]) + underflow,
    }


def _summed_decay(a: Recurrence) -> float:
    """About the most that one chunk's logarithms add up to."""
    by_token = abs(np.log(a.decays)).mean(axis=2).max()
    return float(by_token * min(a.sizes.keys, _LONGEST_CHUNK))
