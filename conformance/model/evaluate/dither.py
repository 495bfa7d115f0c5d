"""Arrays as honest rounding might leave them. Each draw is another way in which it might."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from ....spec.dtypes import FLOAT32_UNIT, Array

SUM_ERROR = 8 * FLOAT32_UNIT
"""Sums of hundreds of products are off by more than one rounding."""
_PERIOD = 8191
"""A prime, which keeps the pattern from lining up with any axis."""
_UNIFORM_REACH = 3**0.5
"""The largest value of uniform noise, over its root mean square."""
_FLOAT32_MANTISSA = 23


def scaled_by_up_to(array: Array, error: float, draw: int) -> Array:
    return _tiled(np.multiply, array, 1 + _pattern(draw) * np.float32(error))


def moved_by_up_to(array: Array, reach: Array, draw: int) -> Array:
    return np.asarray(array + _tiled(np.multiply, reach, _pattern(draw)))


def in_half_precision(array: Array, half: np.dtype[Any], draw: int) -> Array:
    """With the half type's precision and float32's range: all the noise, and no overflow.

    The first draw rounds to nearest. The others round at random, which also keeps exact values.
    """
    step = 1 << (_FLOAT32_MANTISSA - ml_dtypes.finfo(half).nmant)
    chance = _pattern(draw) if draw else np.zeros_like(_pattern(draw))
    offsets = ((1 + chance) * (step // 2)).astype(np.uint32)
    bits = _tiled(np.add, array.view(np.uint32), offsets)
    bits &= np.uint32(2**32 - step)
    result = bits.view(np.float32)
    np.copyto(result, array, where=~np.isfinite(result))
    return result


def from_rounded_weights(product: Array, error: float, draw: int) -> Array:
    """As if the matrix of weights that made this product had this relative error."""
    size = np.sqrt(np.mean(np.square(product), axis=-1, keepdims=True))
    reach = np.broadcast_to(np.float32(error * _UNIFORM_REACH) * size, product.shape)
    return np.asarray(product + _tiled(np.multiply, reach, _pattern(draw)[::-1]))


def louder(exact: Array, noisy: Array, gain: float) -> Array:
    if noisy is exact or gain == 1:
        return noisy
    loud = exact + np.float32(gain) * (noisy - exact)
    return np.where(np.isfinite(loud), loud, noisy)


@cache
def _pattern(draw: int) -> Array:
    return np.random.default_rng(draw).uniform(-1, 1, _PERIOD).astype(np.float32)


def _tiled(operation: np.ufunc, array: Array, pattern: Array) -> Array:
    """The array with the pattern repeated along it, and no temporary of the array's size."""
    result = np.array(array, order="C")
    flat, whole = result.reshape(-1), array.size - array.size % pattern.size
    for part in (flat[:whole].reshape(-1, pattern.size), flat[None, whole:]):
        operation(part, pattern[: part.shape[1]], out=part)
    return result
