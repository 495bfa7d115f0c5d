"""Seeded ids and features, which depend only on an input's name, the row and the position."""

import zlib

import numpy as np

from ....spec.dtypes import Array
from ..interface.signature import Input
from .samples import Sample
from .tables import spread, window

Shape = tuple[int, ...]
_HIDDEN_GAIN = 4
"""Hidden features are larger than real ones, so that a key would win if the mask were weak."""
_CODES_A_DEVIATION = 30
_UNKNOWN_VOCABULARY = 16
_MOST_SPECIAL_IDS = 1000


def contents(port: Input, shape: Shape, sample: Sample, own: Array | None = None) -> Array:
    """`own` stands wherever the sample is not changed."""
    start = sample.past if "query" in port.axes else 0
    if 0 in shape:
        return np.zeros(shape, port.dtype)
    if port.role == "cache" and own is None and (port.token_axis is None or sample.is_uniform):
        return np.zeros(shape, port.dtype)  # With no axis of tokens it is a recurrent state.
    real, changed = _tables(port, shape, sample, start)
    tokens = _tokens_shown(port, shape, sample, start)
    if port.role == "ids":
        usual, others = _ids(port, shape, tokens, real)
        return np.where(changed, others, usual if own is None else own)
    if port.role == "cache" and port.holds_codes:
        usual, others = (_codes(port, shape, tokens, variant) for variant in (0, 1))
        return np.where(changed, others, usual if own is None else own)
    usual = _draws(port, shape, tokens, variant=0) if own is None else own
    if not changed.any():
        return usual
    others = _draws(port, shape, tokens, variant=1) * np.where(real, 1, _HIDDEN_GAIN)
    return np.where(changed, others, usual)


def _tables(port: Input, shape: Shape, sample: Sample, start: int) -> tuple[Array, Array]:
    """Which elements are real, and which are changed."""
    real, axis = sample.real[port.side], port.token_axis
    changed = sample.changed.get(port.side, np.zeros_like(real))
    if axis is None:
        real, changed = np.ones((len(real), 1), bool), np.all(changed, axis=1, keepdims=True)
    else:
        real, changed = window(real, start, shape[axis]), window(changed, start, shape[axis])
    if sample.spare_slots and axis is not None and "past" in port.axes:
        is_unused = np.arange(shape[axis]) >= sample.past
        real, changed = real & ~is_unused, changed | is_unused
    return spread(port, real, axis), spread(port, changed, axis)


def _tokens_shown(port: Input, shape: Shape, sample: Sample, start: int) -> Array | None:
    """For each place along the port's tokens, which token of the row's text stands there."""
    if port.token_axis is None:
        return None
    places = start + np.arange(shape[port.token_axis])
    if sample.is_uniform:
        return np.zeros_like(places)
    if port.side == "memory":
        return places
    return np.where(places >= sample.inserted.stop, places - len(sample.inserted), places)


def _ids(port: Input, shape: Shape, tokens: Array | None, real: Array) -> tuple[Array, Array]:
    """Two sets of ids that differ everywhere.

    Special tokens sit at both ends of a vocabulary. Real ids are above hidden ones because some
    models pool at the highest id.
    """
    size = port.vocabulary or _UNKNOWN_VOCABULARY
    lowest = np.where(real, size // 2, min(size // 8, _MOST_SPECIAL_IDS))
    span = np.maximum(np.where(real, size - size // 8, size // 2) - lowest, 1)
    usual = (_draws(port, shape, tokens, variant=0) * span).astype(int)
    shift = 1 + (_draws(port, shape, tokens, variant=1) * (span - 1)).astype(int)
    return lowest + usual, lowest + (usual + shift) % span


def _codes(port: Input, shape: Shape, tokens: Array | None, variant: int) -> Array:
    codes = np.rint(_CODES_A_DEVIATION * _draws(port, shape, tokens, variant)).clip(-127, 127)
    return np.asarray(codes.astype(np.int8).view(port.dtype))


def _draws(port: Input, shape: Shape, tokens: Array | None, variant: int) -> Array:
    """Uniform for ids and normal for the rest; drawn row by row, in the order of the tokens."""
    leading = [axis for axis in (port.index_of("batch"), port.token_axis) if axis is not None]
    result = np.empty(shape, np.float32)
    rows = np.moveaxis(result, leading, range(len(leading)))
    if "batch" not in port.axes:
        rows = rows[None]
    for index in range(len(rows)):
        row = np.atleast_1d(rows[index, ...])
        random = np.random.default_rng([zlib.crc32(port.name.encode()), index, variant])
        draw = random.random if port.role == "ids" else random.standard_normal
        if tokens is None:
            row[...] = draw(row.shape, np.float32)
        else:
            row[...] = draw((tokens.max(initial=0) + 1, *row.shape[1:]), np.float32)[tokens]
    return result
