"""int8 weights, and the same weights as uint8.

A CPU without VNNI multiplies uint8 by int8 in pairs, and cuts each pair's sum off at 16 bits. It
has no such flaw with uint8 on both sides. Adding 128 to the codes and to their zero point changes
no value.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from .walking import operand


class _Places(NamedTuple):
    """Indexes into a node's inputs."""

    codes: int
    zero_point: int
    scale: int | None = None
    input_zero_point: int | None = None


_PRODUCTS = {
    "MatMulInteger": _Places(1, 3, None, 2),
    "MatMulIntegerToFloat": _Places(1, 5, 3, 4),
    "DynamicQuantizeMatMul": _Places(1, 3, 2),
    "QAttention": _Places(1, 7, 4, 6),
} | dict.fromkeys(("QLinearMatMul", "QLinearConv", "QGemm"), _Places(3, 5, 4, 2))
_PLACES = _PRODUCTS | {"DequantizeLinear": _Places(0, 2, 1)}
"""A runtime may fuse DequantizeLinear into the product that follows it."""


def with_signed_weights(model: ir.Model) -> list[ir.Node]:
    return [node for node in model.graph.all_nodes() if _has_signed_weights(node)]


def make_unsigned(nodes: list[ir.Node]) -> None:
    shifted: dict[ir.Value, ir.Value] = {}
    for node in nodes:
        _state_zero_point(node)
        for index in _PLACES[node.op_type][:2]:
            value, tensor = node.inputs[index], _stored(node, index)
            assert value
            assert tensor is not None
            if value not in shifted:
                shifted[value] = _store(node, f"{value.name}_uint8", _shifted(tensor.numpy()))
            node.replace_input_with(index, shifted[value])


def state_zero_points(model: ir.Model) -> None:
    """So that `unsigned_arguments` has one to shift."""
    for node in with_signed_weights(model):
        if node.op_type in _PRODUCTS:
            _state_zero_point(node)


def unsigned_arguments(node: ir.Node, arguments: list[Any]) -> list[Any]:
    """With these, a product of integers is exact on any CPU."""
    if node.op_type not in _PRODUCTS or arguments[0].dtype == np.int8:
        return arguments
    places = _PRODUCTS[node.op_type]
    if arguments[places.codes].dtype != np.int8 or not operand(node, places.zero_point):
        return arguments
    return [_shifted(each) if at in places[:2] else each for at, each in enumerate(arguments)]


def _shifted(codes: Array) -> Array:
    return np.asarray(codes.view(np.uint8) ^ np.uint8(128))


def _stored(node: ir.Node, index: int | None) -> ir.TensorProtocol | None:
    value = None if index is None else operand(node, index)
    return None if value is None else ir.convenience.get_const_tensor(value)


def _is_int8(tensor: ir.TensorProtocol | None) -> bool:
    return tensor is not None and tensor.dtype == ir.DataType.INT8


def _has_signed_weights(node: ir.Node) -> bool:
    places = _PLACES.get(node.op_type)
    if places is None or not _is_int8(_stored(node, places.codes)):
        return False
    if operand(node, places.zero_point) and _stored(node, places.zero_point) is None:
        return False
    return not _is_int8(_stored(node, places.input_zero_point))


def _state_zero_point(node: ir.Node) -> None:
    places = _PLACES[node.op_type]
    if operand(node, places.zero_point):
        return
    scale = _stored(node, places.scale)
    zeros = np.zeros(() if scale is None else scale.shape.numpy(), np.int8)
    node.resize_inputs(max(len(node.inputs), places.zero_point + 1))
    name = f"{node.outputs[0].name}/zero_point"
    node.replace_input_with(places.zero_point, _store(node, name, zeros))


def _store(node: ir.Node, name: str, array: Array) -> ir.Value:
    """Beside the node's weights, so that every branch that sees those sees this."""
    weights = operand(node, _PLACES[node.op_type].codes)
    assert weights
    assert weights.graph
    value = ir.val(name, const_value=ir.tensor(array, name=name))
    weights.graph.register_initializer(value)
    return value
