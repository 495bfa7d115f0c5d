"""How a graph makes an output, which tells how the output may be compared."""

import onnx_ir as ir

from .operators import COPYING, REARRANGING
from .terms import HIDING_FILL
from .walking import constant, factors, operands, shortest_path, upstream

_KEEPS_A_FILL = (
    COPYING
    | {"Cast", "CastLike", "Add", "Sub", "Mul", "Div", "Trilu", "Pad", "ConstantOfShape"}
    | {"LogSoftmax", "Log", "Softmax", "ScatterND", "ScatterElements"}
)
_AFTER_SCORES = REARRANGING | {"Mul", "Div", "Add", "Softmax", "Sigmoid"}
_LARGEST_TABLE = 2**22
"""A larger constant is a weight, and is not searched for a fill."""


def has_mask_fill(value: ir.Value) -> bool:
    """Whether the graph writes a hiding value into it on purpose, as into forbidden logits."""
    for node in upstream(value, _KEEPS_A_FILL):
        if node.op_type not in _KEEPS_A_FILL:
            continue
        stored = [constant(each) for each in operands(node)]
        if node.op_type == "ConstantOfShape":
            stored.append(node.attributes.get_tensor("value"))
        if any(tensor is not None and _hides(tensor) for tensor in stored):
            return True
    return False


def _hides(tensor: ir.TensorProtocol) -> bool:
    is_small_float = tensor.dtype.is_floating_point() and tensor.size <= _LARGEST_TABLE
    return is_small_float and bool((tensor.numpy() <= HIDING_FILL).any())


def is_product_of_matrices(value: ir.Value) -> bool:
    """Whether it is one computed matrix times another, give or take a scale or a softmax."""
    node = value.producer()
    if node is None or factors(node):
        return node is not None
    if node.op_type not in _AFTER_SCORES:
        return False
    path = shortest_path(node, ir.Node.predecessors, _AFTER_SCORES, factors)
    return path is not None and all(v.shape is None or len(v.shape) == 2 for v in path[-1].outputs)
