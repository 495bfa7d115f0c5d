"""The arrays that a model is given for a sample."""

import numpy as np

from ....spec.dtypes import PRECISIONS, Array, Tensors
from ..interface.signature import CONTENTS, MASKS, Input, Signature, Sizes
from .contents import Shape, contents
from .samples import Sample
from .tables import spread, window


def feed(signature: Signature, sample: Sample) -> Tensors:
    sizes = sizes_as_fed(signature, sample)
    with np.errstate(over="ignore"):  # A user's additive mask may be too low for a half type.
        return {
            port.name: np.require(_values(signature, port, sample, sizes), port.dtype, ["C", "W"])
            for port in signature.inputs
        }


def sizes_as_fed(signature: Signature, sample: Sample) -> Sizes:
    sizes = signature.sizes | sample.sizes
    if signature.capacity:
        sizes["past"] = sizes["keys"] = signature.capacity
    else:
        sizes["past"] += sample.spare_slots
    return sizes


def _values(signature: Signature, port: Input, sample: Sample, sizes: Sizes) -> Array:
    shape, given = port.shape(sizes), signature.given.get(port.name)
    if given is not None and sample.own:
        is_changed = port.role in CONTENTS and sample.changed
        return contents(port, given.shape, sample, given) if is_changed else given
    if given is not None and port.role in (None, "ones"):
        return np.resize(given, shape)
    if port.role in CONTENTS:
        values = contents(port, shape, sample)
        return values if port.pad_id is None else _with_pad_id(signature, port, sample, values)
    if port.role == "boundaries":
        return sample.boundaries(*shape)
    if port.role in MASKS:
        return np.broadcast_to(_mask(port, shape, sample), shape)
    if port.role == "lengths" and not signature.has_tokens(port.side):
        signals = signature.having("features", side=port.side)
        longest = max((size for signal in signals for size in signal.shape(sizes)[1:]), default=1)
        return np.full(shape, longest)
    return np.broadcast_to(_helper(port, sample), shape)


def _with_pad_id(signature: Signature, port: Input, sample: Sample, ids: Array) -> Array:
    """The pad id where it marks the padding, and nowhere else."""
    assert port.pad_id is not None
    neighbour = port.pad_id - 1 if port.pad_id > 1 else 1 + port.pad_id
    ids = np.where(ids == port.pad_id, neighbour, ids)
    if port not in signature.padders(port.side):
        return ids
    newest = sample.real[port.side][:, -ids.shape[port.token_axis or 0] :]
    return np.where(spread(port, newest, port.token_axis), ids, port.pad_id)


def _mask(port: Input, shape: Shape, sample: Sample) -> Array:
    key_axes = [index for index, axis in enumerate(port.axes) if axis in ("keys", "memory")]
    shown = np.ones((), bool)
    if key_axes and port.can_mark_padding:
        shown = spread(port, window(sample.real[port.side], 0, shape[key_axes[-1]]), key_axes[-1])
    if port.is_square and sample.triangular:
        shown = shown & np.tri(shape[-2], shape[-1], k=sample.past, dtype=bool)
    if port.role == "additive-mask":
        # Not -inf: an empty row of that is NaN by the caller's choice, not by the model's fault.
        lowest = PRECISIONS.get(port.dtype.name, PRECISIONS["float32"]).lowest
        return np.where(shown, 0, lowest / 2)
    return ~shown if port.role == "hide-mask" else shown


def _helper(port: Input, sample: Sample) -> Array:
    real = sample.real[port.side]
    if port.role == "positions":
        counted = real if "batch" in port.axes else np.ones_like(real)
        positions = sample.first_position + np.maximum(counted.cumsum(axis=1) - 1, 0)
        cached = sample.past if port.side == "main" else 0
        return spread(port, positions[:, cached:], port.token_axis)
    if port.role == "lengths":
        return spread(port, real.sum(axis=1, keepdims=True), None)
    if port.role == "offset":
        return np.array(sample.past)
    if port.role == "cache-flag":
        return np.array(sample.past > 0)
    return np.array(1 if port.role == "ones" else 0)
