"""Arithmetics that disturb each node's results as honest rounding might."""

from collections.abc import Collection, Hashable
from functools import cache
from typing import Protocol

import ml_dtypes
import numpy as np
import onnx_ir as ir

from ....spec.dtypes import FLOAT32_UNIT, Array
from ..graph import operators
from ..graph.walking import constant, operand
from .stepper import Arithmetic, Half, Stepper

_JITTER_UNIT = np.float32(8 * FLOAT32_UNIT)
"""Sums of hundreds of products are off by more than one rounding."""
_PERIOD = 8191
"""A prime, which keeps the pattern from lining up with any axis."""
_UNIFORM_REACH = 3**0.5
"""The largest value of uniform noise, over its root mean square."""
_FLOAT32_MANTISSA = 23
_UNSIGNED_STEPS, _SIGNED_STEPS = 255, 127
"""Of eight bits: over a tensor's range, and from zero to a block's largest value."""


class Noise(Hashable, Protocol):
    """An arithmetic of which there are many draws."""

    def __call__(self, node: ir.Node, array: Array, half: Half, draw: int = 0) -> Array: ...


def noiseless(node: ir.Node, array: Array, half: Half, draw: int = 0) -> Array:
    return array


def jittered(node: ir.Node, array: Array, half: Half, draw: int = 0) -> Array:
    """As float32 might come out under another order of operations."""
    takers = (user for value in node.outputs for user, index in value.uses() if index == 0)
    quantizer = next(filter(operators.quantizes, takers), None)
    if array.size > 1 and quantizer:
        # Zero is exact at any scale, so a small value is off by no more than itself.
        reach = np.minimum(_half_steps(quantizer, array), np.abs(array))
        return array + _tiled(np.multiply, reach, _pattern(draw))
    if operators.sums(node):
        return _tiled(np.multiply, array, 1 + _pattern(draw) * _JITTER_UNIT)
    return array


def rounded(node: ir.Node, array: Array, half: Half, draw: int = 0) -> Array:
    """With the half type's precision and float32's range: all the noise, and no overflow.

    The first draw rounds to nearest. The others round at random, which also keeps exact values.
    """
    if half is None or node.op_type in operators.COPYING or operators.quantizes(node):
        return jittered(node, array, half, draw)
    step = 1 << (_FLOAT32_MANTISSA - ml_dtypes.finfo(half).nmant)
    chance = _pattern(draw) if draw else np.zeros_like(_pattern(draw))
    offsets = ((1 + chance) * (step // 2)).astype(np.uint32)
    bits = _tiled(np.add, array.view(np.uint32), offsets)
    bits &= np.uint32(2**32 - step)
    result = bits.view(np.float32)
    np.copyto(result, array, where=~np.isfinite(result))
    return result


@cache
def with_rounded_weights(noise: Noise, error: float) -> Noise:
    """Also as if each matrix of weights had this relative error, as from quantizing it."""

    def lossy(node: ir.Node, array: Array, half: Half, draw: int = 0) -> Array:
        if array.size and _applies_weights(node):
            size = np.sqrt(np.mean(np.square(array), axis=-1, keepdims=True))
            reach = np.broadcast_to(np.float32(error * _UNIFORM_REACH) * size, array.shape)
            array = array + _tiled(np.multiply, reach, _pattern(draw)[::-1])
        return noise(node, array, half, draw)

    return lossy


def _applies_weights(node: ir.Node) -> bool:
    is_product = any(word in node.op_type for word in ("MatMul", "Gemm", "Conv"))
    return is_product and constant(operand(node, 1)) is not None


def amplified(noise: Noise, draw: int, gain: float) -> Arithmetic:
    def louder(node: ir.Node, array: Array, half: Half) -> Array:
        noisy = noise(node, array, half, draw)
        if noisy is array:
            return array
        loud = array + np.float32(gain) * (noisy - array)
        return np.where(np.isfinite(loud), loud, noisy)

    return louder


def stored_in_half(stepper: Stepper, only: Collection[ir.Node] | None = None) -> Arithmetic:
    """Real storage in the half type, with its range: in every node, or only in some."""

    def store(node: ir.Node, array: Array, half: Half) -> Array:
        if half is None or node.op_type in operators.COPYING:
            return array
        if only is None or node in only:
            return stepper.cast(stepper.cast(array, half), np.float32)
        return rounded(node, array, half)

    return store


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


def _half_steps(quantizer: ir.Node, array: Array) -> Array:
    """For each element, the most that rounding to eight bits moves it."""
    block, width = operators.quantization_block(quantizer), array.shape[-1]
    if block is None:
        step = np.ptp(array) / _UNSIGNED_STEPS
        scale = constant(operand(quantizer, 1)) if quantizer.op_type == "QuantizeLinear" else None
        if scale is not None and scale.size == 1:
            step = min(np.float32(scale.numpy().item()), np.ptp(array))
        return np.broadcast_to(step / 2, array.shape)
    largest = np.maximum.reduceat(np.abs(array), range(0, width, block), axis=-1)
    return np.repeat(largest / (2 * _SIGNED_STEPS), block, axis=-1)[..., :width]
