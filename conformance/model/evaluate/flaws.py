"""What is wrong with one set of outputs, whatever it is compared with."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ....runners.base import RunnerError
from ....spec.dtypes import Array
from ..interface.signature import Dim, FreeAxis, Output, Signature
from ..scenarios.samples import Sample
from ..scenarios.tables import spread
from .gaps import Answer, live_outputs
from .values import HIDDEN

FlawKind = Literal["refused", "shape", "length", "dtype", "nan", "minus-infinity"]
"""`length` is an axis that does not follow the input's of the same name. `nan` covers +inf."""
_Found = tuple[FlawKind, str] | None


@dataclass(frozen=True)
class Flaw:
    kind: FlawKind
    text: str
    sample: Sample
    output: str = ""
    error: RunnerError | None = None


def refusal(sample: Sample, error: RunnerError) -> Flaw:
    return Flaw("refused", str(error), sample, error=error)


def first_flaw(signature: Signature, answer: Answer) -> Flaw | None:
    sample, outputs = answer
    lengths = _named_lengths(signature, sample)
    rings = {port.present for port in signature.inputs if port.is_ring}
    for port in live_outputs(signature, sample, signature.outputs):
        if (array := outputs.get(port.name)) is None:
            return Flaw("shape", f"there is no output {port.name!r}", sample, port.name)
        found = _undeclared(port, array, lengths)
        if not found and port.name not in rings:  # Their unused slots may hold anything.
            found = _not_finite(port, array, sample)
        if found:
            return Flaw(*found, sample, port.name)
    return None


def _named_lengths(signature: Signature, sample: Sample) -> dict[Dim, set[int]]:
    """The sizes that the inputs have under each of the file's names for an axis."""
    sizes, found = signature.sizes | sample.sizes, defaultdict[Dim, set[int]](set)
    for port in signature.inputs:
        for name, axis in port.dynamic_dims():
            # Exporters give frames or patches the name of the samples or pixels they come from.
            if not isinstance(axis, FreeAxis):
                found[name].add(sizes[axis])
    return dict(found)


def _undeclared(port: Output, array: Array, lengths: dict[Dim, set[int]]) -> _Found:
    text = f"{port.name} has shape {list(array.shape)}, not the declared {list(port.dims)}"
    if port.dims and len(port.dims) != array.ndim:
        return "shape", text
    for dim, size in zip(port.dims, array.shape, strict=False):
        if isinstance(dim, int) and dim != size:
            return "shape", text
        if dim in lengths and size not in lengths[dim]:
            return "length", f"{text} with {dim} = {min(lengths[dim])}"
    if array.ndim != len(port.axes):
        return "shape", f"{port.name} has {array.ndim} axes, not {len(port.axes)}"
    if array.dtype not in (port.dtype, np.float32):  # The stepper holds half types in float32.
        return "dtype", f"{port.name} is {array.dtype}, not {port.dtype}"
    return None


def _not_finite(port: Output, array: Array, sample: Sample) -> _Found:
    values = array.astype(np.float32, copy=False)
    if np.isfinite(values).all():
        return None
    kind: FlawKind = "nan"
    wrong = ~(values < np.inf)
    if not wrong.any():
        kind, wrong = "minus-infinity", np.isneginf(values)
        if port.is_masked:
            wrong = wrong & _wholly_hidden(port, values, sample)
    if not wrong.any():
        return None
    index = [int(at) for at in np.argwhere(wrong)[0]]
    return kind, f"{port.name}{index} is {array[tuple(index)]}, one of {wrong.sum()} such"


def _wholly_hidden(port: Output, values: Array, sample: Sample) -> Array:
    """The real tokens of a masked output that keep no value; or the rows, if a token has one."""
    batch_axis, real = port.index_of("batch"), sample.real[port.side]
    token_axis = port.token_axis
    if token_axis is None or token_axis == values.ndim - 1:
        token_axis, real = None, np.array(real.any(axis=1, keepdims=True))
    else:
        real = real[:, -values.shape[token_axis] :]
    others = tuple(axis for axis in range(values.ndim) if axis not in (batch_axis, token_axis))
    keeps_a_value = (values > HIDDEN).any(axis=others, keepdims=True)
    return np.array(~keeps_a_value & spread(port, real, token_axis))
