"""Arithmetics that disturb each node's results as honest rounding might."""

from collections.abc import Collection, Hashable
from functools import cache
from typing import Protocol

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from ..graph import operators
from ..graph.walking import constant, operand
from . import dither
from .instructions import Half
from .stepper import Arithmetic, Stepper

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
        return dither.moved_by_up_to(array, reach, draw)
    if operators.sums(node):
        return dither.scaled_by_up_to(array, dither.SUM_ERROR, draw)
    return array


def rounded(node: ir.Node, array: Array, half: Half, draw: int = 0) -> Array:
    """With the half type's precision, and no overflow."""
    if half is None or node.op_type in operators.COPYING or operators.quantizes(node):
        return jittered(node, array, half, draw)
    return dither.in_half_precision(array, half, draw)


@cache
def with_rounded_weights(noise: Noise, error: float) -> Noise:
    """Also as if each matrix of weights had this relative error, as from quantizing it."""

    def lossy(node: ir.Node, array: Array, half: Half, draw: int = 0) -> Array:
        if array.size and _applies_weights(node):
            array = dither.from_rounded_weights(array, error, draw)
        return noise(node, array, half, draw)

    return lossy


def _applies_weights(node: ir.Node) -> bool:
    is_product = any(word in node.op_type for word in ("MatMul", "Gemm", "Conv"))
    return is_product and constant(operand(node, 1)) is not None


def amplified(noise: Noise, draw: int, gain: float) -> Arithmetic:
    def louder(node: ir.Node, array: Array, half: Half) -> Array:
        return dither.louder(array, noise(node, array, half, draw), gain)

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
