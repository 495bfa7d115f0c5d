"""The size of the numbers in an array, which may have a mask's fill among them."""

import numpy as np

from ....spec.dtypes import Array
from ..interface.signature import Output

HIDDEN = -1e4
"""In an array that carries a mask, anything this low means the same."""
_TINY = 1e-30
Profiles = tuple[Array, ...]
"""For each axis of an array, the largest value in each slice across it."""


def sizes_without_fill(array: Array) -> Array:
    array = array.astype(np.float32, copy=False)
    return np.where((array > HIDDEN) & (array < np.inf), np.abs(array), 0)


def magnitude(array: Array) -> float:
    """Of an array inside the graph, where a mask may be anywhere."""
    return max(float(sizes_without_fill(array).max(initial=0)), _TINY)


def output_sizes(port: Output, array: Array) -> Array:
    if _has_fill(port, array):
        return np.maximum(sizes_without_fill(array), _TINY)
    return np.where(np.isfinite(array), np.abs(array), 0).clip(_TINY)


def comparable(port: Output, array: Array) -> Array:
    """In float32, with one value for every fill."""
    array = array.astype(np.float32, copy=False)
    return np.maximum(array, HIDDEN) if _has_fill(port, array) else array


def _has_fill(port: Output, array: Array) -> bool:
    """An output in which everything is that low is not masked, only negative."""
    return port.is_masked and bool((array > HIDDEN).any())


def profiles(sizes: Array) -> Profiles:
    found: list[Array] = []
    while sizes.ndim:
        found.insert(0, sizes.max(axis=tuple(range(sizes.ndim - 1)), initial=0))
        sizes = np.asarray(sizes.max(axis=-1, initial=0))
    return tuple(found)
