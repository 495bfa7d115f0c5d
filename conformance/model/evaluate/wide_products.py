"""A product with quantized weights, taken a band of columns at a time.

The kernel first widens all the weights to float32, which for an output layer is a gigabyte.
"""

from functools import cache
from typing import Any

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from ..graph.walking import operand
from .node_kernels import NodeKernels

WEIGHTS_AT_ONCE = 2**24
_GROUP_INDEX = 4
"""The one input besides the first that does not go by column."""


def is_wide(node: ir.Node) -> bool:
    if node.op_type != "MatMulNBits" or operand(node, _GROUP_INDEX):
        return False
    return _size(node, "N") * _size(node, "K") > WEIGHTS_AT_ONCE


def in_bands(kernels: NodeKernels, node: ir.Node, arguments: list[Any]) -> Array:
    columns, step = _size(node, "N"), max(WEIGHTS_AT_ONCE // _size(node, "K"), 1)
    parts = []
    for start in range(0, columns, step):
        band = slice(start, min(start + step, columns))
        weights = [None if each is None else _of(band, each, columns) for each in arguments[1:]]
        parts += kernels.apply(_narrowed(node, band.stop - start), [arguments[0], *weights])
    return np.concatenate(parts, axis=-1)


def _size(node: ir.Node, name: str) -> int:
    return node.attributes[name].as_int()


def _of(band: slice, array: Array, columns: int) -> Array:
    """Each column's codes, scales, zero points or bias lie together, flattened or not."""
    return array.reshape(columns, -1)[band].reshape(-1, *array.shape[1:])


@cache
def _narrowed(node: ir.Node, columns: int) -> ir.Node:
    inputs = [ir.val(f"x{at}") if value else None for at, value in enumerate(node.inputs)]
    attributes = {**node.attributes, "N": ir.AttrInt64("N", columns)}
    return ir.node(node.op_type, inputs, attributes, domain=node.domain, outputs=[ir.val("y")])
