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
_UNKNOWN_VOCABULARY = 16
_MOST_SPECIAL_IDS = 1000


def contents(port: Input, shape: Shape, sample: Sample, own: Array | None = None) -> Array:
    """`own` stands wherever the sample is not changed."""
    start = sample.past if "query" in port.axes else 0
    real, changed = _tables(port, shape, sample, start)
    if port.role == "ids":
        usual, others = _ids(port, shape, start, real)
        return np.where(changed, others, usual if own is None else own)
    if port.role == "cache" and port.token_axis is None and own is None:
        return np.zeros(shape)  # A recurrent state.
    usual = _draws(port, shape, start, variant=0) if own is None else own
    if not changed.any():
        return usual
    others = _draws(port, shape, start, variant=1) * np.where(real, 1, _HIDDEN_GAIN)
    return np.where(changed, others, usual)


def _tables(port: Input, shape: Shape, sample: Sample, start: int) -> tuple[Array, Array]:
    """Which elements are real, and which are changed."""
    real, axis = sample.real[port.side], port.token_axis
    changed = sample.changed.get(port.side, np.zeros_like(real))
    if axis is None:
        real, changed = np.ones((len(real), 1), bool), np.all(changed, axis=1, keepdims=True)
    else:
        real, changed = window(real, start, shape[axis]), window(changed, start, shape[axis])
    return spread(port, real, axis), spread(port, changed, axis)


def _ids(port: Input, shape: Shape, start: int, real: Array) -> tuple[Array, Array]:
    """Two sets of ids that differ everywhere.

    Special tokens sit at both ends of a vocabulary. Real ids are above hidden ones because some
    models pool at the highest id.
    """
    size = port.vocabulary or _UNKNOWN_VOCABULARY
    lowest = np.where(real, size // 2, min(size // 8, _MOST_SPECIAL_IDS))
    span = np.maximum(np.where(real, size - size // 8, size // 2) - lowest, 1)
    usual = (_draws(port, shape, start, variant=0) * span).astype(int)
    shift = 1 + (_draws(port, shape, start, variant=1) * (span - 1)).astype(int)
    return lowest + usual, lowest + (usual + shift) % span


def _draws(port: Input, shape: Shape, start: int, variant: int) -> Array:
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
        row[...] = draw((start + len(row), *row.shape[1:]), np.float32)[start:]
    return result
