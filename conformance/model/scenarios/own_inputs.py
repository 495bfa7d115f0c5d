"""The user's arrays as they are. Inputs that they leave out are made up to fit them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....spec.dtypes import Array
from ...errors import UsageError
from ..interface.signature import CONTENTS, Input, Signature, Sizes
from . import causal
from .maker import TrialMaker
from .samples import Sample, unpadded
from .trial import Trial

SCENARIO = "your inputs"
_HIDING_BIAS = -1e3


def trials(make: TrialMaker) -> Iterator[Trial]:
    if make.signature.given:
        sample = own_sample(make.signature)
        yield replace(make.other_padding(SCENARIO, "own", sample), agreement=SCENARIO)
        yield from make.other_future(causal.SCENARIO, "own", sample)


def own_sample(signature: Signature) -> Sample:
    sample = replace(unpadded(signature, own_sizes(signature)), own=True)
    for side, real in sample.real.items():
        for port in signature.padders(side):
            if port.name in signature.given:
                real &= _marked_as_real(port, signature.given[port.name], real.shape[1])
    return sample


def own_sizes(signature: Signature) -> Sizes:
    ports = [port for port in signature.inputs if port.name in signature.given]
    sizes: Sizes = {}
    for port in ports:
        for axis, size in zip(port.axes, signature.given[port.name].shape, strict=True):
            if not isinstance(axis, int):
                sizes[axis] = max(size, sizes.get(axis, 0))
    for port in ports:
        _require_one_batch(port, signature.given[port.name], sizes)
    keys = sizes.pop("keys", None)
    if signature.capacity:
        sizes["past"] = 0
    elif keys is not None:  # A mask tells the length of what is left out.
        if "past" not in sizes and "query" in sizes and signature.varies("past"):
            sizes["past"] = max(keys - sizes["query"], 0)
        past = sizes.setdefault("past", min(signature.sizes["past"], keys - 1))
        sizes.setdefault("query", max(keys - past, 1))
    return sizes


def _require_one_batch(port: Input, given: Array, sizes: Sizes) -> None:
    if (axis := port.index_of("batch")) is None:
        return
    rows, batch = given.shape[axis], sizes["batch"]
    is_broadcast = rows == 1 and port.role not in CONTENTS
    if rows != batch and not is_broadcast:
        raise UsageError(f"--inputs: {port.name} has a batch of {rows}, and another has {batch}")


def _marked_as_real(port: Input, given: Array, length: int) -> Array:
    """The tokens that some query may see."""
    if port.role == "lengths":
        return np.array(np.arange(length) < given.reshape(-1, 1))
    if port.role == "ids":
        shown = given != port.pad_id
    elif port.role == "additive-mask":
        shown = given > _HIDING_BIAS
    else:
        shown = (given == 0) if port.role == "hide-mask" else (given != 0)
    batch_axis = port.index_of("batch")
    token_axis = max(i for i, axis in enumerate(port.axes) if axis in ("query", "keys", "memory"))
    if batch_axis is None:
        shown, batch_axis, token_axis = shown[None], 0, token_axis + 1
    shown = np.moveaxis(shown, (batch_axis, token_axis), (0, -1))
    shown = shown.reshape(len(shown), -1, shown.shape[-1]).any(axis=1)
    if port.role == "ids":  # They are only the tokens after the cache.
        return np.pad(shown, ((0, 0), (length - shown.shape[1], 0)), constant_values=True)
    if shown.shape[1] < length:
        raise UsageError(f"--inputs: {port.name} covers {shown.shape[1]} tokens of {length}")
    return np.array(shown[:, :length])
