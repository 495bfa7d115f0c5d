"""Valid inputs for a model, built from a description of which tokens are real."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...spec.dtypes import PRECISIONS, Array, Tensors
from .ports import CONTENTS, MASKS, Port, Side, Signature

# Hidden features are larger than real ones, so that a key would win if the mask were weak.
_HIDDEN_GAIN = 4
_UNKNOWN_VOCABULARY = 16


@dataclass(frozen=True, eq=False)
class Sample:
    """A batch. Its contents depend only on row and position, so a part of it is a sample too."""

    real: dict[Side, Array]
    """Boolean, batch by tokens. The main side begins with the tokens that are in the cache."""
    past: int = 0
    changed: dict[Side, Array] = field(default_factory=dict)
    """Where the contents are replaced by others."""
    triangular: bool = False
    """Whether masks with a row for each query hide the future."""
    own: bool = False
    """Whether the values are the user's."""

    @property
    def sizes(self) -> dict[str, int]:
        batch, keys = self.real["main"].shape
        lengths = {"past": self.past, "keys": keys, "memory": self.real["memory"].shape[1]}
        return {"batch": batch, "query": keys - self.past, **lengths}

    @property
    def has_padding(self) -> bool:
        return not all(real.all() for real in self.real.values())

    def padded(self, side: Side, real: Array) -> "Sample":
        return replace(self, real={**self.real, side: real})

    def part(self, start: int, stop: int) -> "Sample":
        """These tokens of the main side, with those before them in the cache."""
        return replace(self.padded("main", self.real["main"][:, :stop]), past=start)


def unpadded(signature: Signature, **sizes: int) -> Sample:
    size = signature.sizes | sizes
    real: dict[Side, Array] = {
        "main": np.ones((size["batch"], size["past"] + size["query"]), bool),
        "memory": np.ones((size["batch"], size["memory"]), bool),
    }
    return Sample(real, size["past"], triangular=bool(signature.causal))


def padding(style: str, batch: int, length: int) -> Array:
    """Which tokens are real. Neighbouring rows differ, so that a mask on the wrong row shows."""
    at, row = np.arange(length), np.arange(batch)[:, None]
    if style == "holes":
        return np.array((at % 3 != (row + 1) % 3) | (at == 0) | (at == length - 1))
    hidden = np.array([length // 3, 1, 2 * length // 3])[row % 3].clip(1, length - 1)
    return np.array(at >= hidden if style == "left" else at < length - hidden)


def own_sample(signature: Signature) -> Sample | None:
    """The user's inputs, if they are complete."""
    if any(port.name not in signature.given for port in signature.inputs):
        return None
    sizes = {
        label: size
        for port in signature.inputs
        for label, size in zip(port.axes, signature.given[port.name].shape, strict=True)
        if isinstance(label, str)
    }
    if "capacity" in signature.fixed:
        sizes["past"] = 0
    sample = replace(unpadded(signature, **sizes), own=True)
    for side, real in sample.real.items():
        for port in signature.padders(side):
            values = signature.given[port.name]
            if port.role == "lengths":
                real &= np.arange(real.shape[1]) < values.reshape(-1, 1)
                continue
            by_role = {"mask": values != 0, "hide-mask": values == 0, "ids": values != port.pad_id}
            shown = by_role.get(port.role, values > -1e3)
            rows = len(shown) if "batch" in port.axes else 1
            keys = shown.shape[-1] if shown.shape[-1] > 1 else shown.size // rows
            real &= shown.reshape(rows, -1, keys).any(1)[:, : real.shape[1]]
    return sample


def feed(signature: Signature, sample: Sample) -> Tensors:
    sizes = signature.sizes | sample.sizes
    if capacity := signature.fixed.get("capacity"):
        sizes |= {"past": capacity, "keys": capacity}
    tensors = {}
    for port in signature.inputs:
        shape = tuple(sizes[axis] if isinstance(axis, str) else axis for axis in port.axes)
        given = signature.given.get(port.name)
        if given is not None and sample.own:
            values = given
            if port.role in CONTENTS and sample.changed:
                values = _content(port, given.shape, sample, given)
        elif given is not None and port.role in ("", "ones"):
            values = np.resize(given, shape)
        elif port.role in CONTENTS:
            values = _content(port, shape, sample)
            if port.pad_id is not None:
                real = spread(
                    port, sample.real[port.side][:, -shape[port.token_axis or 0] :], port.token_axis
                )
                values = np.where(values == port.pad_id, max(port.pad_id - 1, 0) or 1, values)
                if port in signature.padders(port.side):
                    values = np.where(real, values, port.pad_id)
        elif port.role in MASKS:
            values = np.broadcast_to(_mask(port, shape, sample), shape)
        elif port.role == "lengths" and not signature.tokens(port.side):
            signals = signature.having("features", side=port.side)
            longest = (sizes[a] if isinstance(a, str) else a for p in signals for a in p.axes[1:])
            values = np.full(shape, max(longest, default=1))
        else:
            values = np.broadcast_to(_helper(port, sample), shape)
        tensors[port.name] = np.array(values, port.dtype, order="C")
    return tensors


def spread(port: Port, table: Array, token_axis: int | None) -> Array:
    """A batch-by-tokens table, shaped to broadcast against a port."""
    batch_axis = port.axis("batch")
    table = table[: None if batch_axis is not None else 1]
    shape = [1] * len(port.axes)
    for axis, size in zip((batch_axis, token_axis), table.shape, strict=True):
        if axis is not None:
            shape[axis] = size
    swapped = batch_axis is not None and token_axis is not None and token_axis < batch_axis
    return (table.T if swapped else table).reshape(shape)


def _content(port: Port, shape: tuple[int, ...], sample: Sample, own: Any = None) -> Array:
    real = sample.real[port.side]
    changed = sample.changed.get(port.side, np.zeros_like(real))
    axis, start = port.token_axis, sample.past if "query" in port.axes else 0
    if axis is None:
        real, changed = np.ones((len(real), 1), bool), np.all(changed, axis=1, keepdims=True)
    else:
        real, changed = (_window(table, start, shape[axis]) for table in (real, changed))
    real, changed = spread(port, real, axis), spread(port, changed, axis)
    draws = _draws(port, shape, start, 0)
    if port.role == "ids":
        # Special tokens sit at both ends of a vocabulary. Real ids are above hidden ones because
        # some models pool at the highest id.
        size = port.vocabulary or _UNKNOWN_VOCABULARY
        low = np.where(real, size // 2, min(size // 8, 1000))
        span = np.maximum(np.where(real, size - size // 8, size // 2) - low, 1)
        first = (draws * span).astype(int)
        other = (first + 1 + (_draws(port, shape, start, 1) * (span - 1)).astype(int)) % span
        return np.array(np.where(changed, low + other, low + first if own is None else own))
    if port.role == "cache" and axis is None and own is None:
        return np.zeros(shape)
    values: Array = draws if own is None else own
    if not changed.any():
        return values
    others = _draws(port, shape, start, 1) * np.where(real, 1, _HIDDEN_GAIN)
    return np.where(changed, others, values)


def _window(table: Array, start: int, length: int) -> Array:
    part = table[:, start : start + length]
    return np.pad(part, ((0, 0), (0, length - part.shape[1])))


def _draws(port: Port, shape: tuple[int, ...], start: int, variant: int) -> Array:
    """Uniform for ids and normal for the rest; drawn row by row, in the order of the tokens."""
    leading = [axis for axis in (port.axis("batch"), port.token_axis) if axis is not None]
    result = np.empty(shape, np.float32)
    rows = np.moveaxis(result, leading, range(len(leading)))
    for index in range(len(rows) if "batch" in port.axes else 1):
        row = np.atleast_1d(rows[index, ...] if "batch" in port.axes else rows)
        random = np.random.default_rng([zlib.crc32(port.name.encode()), index, variant])
        draw = random.random if port.role == "ids" else random.standard_normal
        row[...] = draw((start + len(row), *row.shape[1:]), np.float32)[start:]
    return result


def _mask(port: Port, shape: tuple[int, ...], sample: Sample) -> Array:
    axes = [i for i, label in enumerate(port.axes) if label in ("keys", "memory")]
    shown = np.ones((), bool)
    if axes and ("batch" in port.axes or not port.square):
        shown = spread(port, _window(sample.real[port.side], 0, shape[axes[-1]]), axes[-1])
    if port.square and sample.triangular:
        shown = shown & np.tri(shape[-2], shape[-1], k=sample.past, dtype=bool)
    if port.role == "additive-mask":
        # Not -inf: an empty row of that is NaN by the caller's choice, not by the model's fault.
        return np.where(shown, 0, PRECISIONS.get(port.dtype.name, PRECISIONS["float32"]).lowest / 2)
    return shown ^ (port.role == "hide-mask")


def _helper(port: Port, sample: Sample) -> Array:
    real = sample.real[port.side]
    if port.role == "positions":
        counted = real if "batch" in port.axes else np.ones_like(real)
        positions = np.maximum(counted.cumsum(1) - 1, 0)
        return spread(port, positions[:, sample.past * (port.side == "main") :], port.token_axis)
    if port.role == "lengths":
        return spread(port, real.sum(1, keepdims=True), None)
    return np.array(
        {"offset": sample.past, "cache-flag": sample.past > 0, "ones": 1}.get(port.role, 0)
    )
