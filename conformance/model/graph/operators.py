"""Kinds of operator that several steps must agree on."""

import onnx_ir as ir

REARRANGING = frozenset(
    {"Cast", "Contiguous", "Dropout", "Expand", "Flatten", "Identity", "Reshape", "Squeeze"}
    | {"Tile", "Transpose", "Unsqueeze"}
)
COPYING = (REARRANGING | {"Concat", "Gather", "Slice", "Split", "Where"}) - {"Cast", "Dropout"}
"""Their outputs hold only values of their inputs, so that storing them rounds nothing."""
MAKING_ANGLES = REARRANGING | {"Concat", "Einsum", "MatMul", "Mul"}
"""They lie between positions and the sine of a rotary embedding."""
SELECTING = frozenset({"Gather", "GatherElements", "GatherND", "Slice"})
QUANTIZERS = frozenset({"QuantizeLinear", "DequantizeLinear"})
MEASURING = frozenset({"Shape", "Size"})
"""They read an input's shape and none of its contents."""

_SUMMING = ("MatMul", "Gemm", "Conv", "Einsum", "Softmax", "Norm", "Attention", "Gelu", "Erf")
_EIGHT_BIT_ACTIVATIONS = 4
"""The `accuracy_level` at which MatMulNBits rounds its first input too."""


def sums(node: ir.Node) -> bool:
    """Whether the result depends on an order of operations, or on an approximation."""
    return any(word in node.op_type for word in _SUMMING)


def is_random(node: ir.Node) -> bool:
    return node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))


def quantizes(node: ir.Node) -> bool:
    """Whether the node rounds its first input to eight bits."""
    if node.op_type == "MatMulNBits":
        return node.attributes.get_int("accuracy_level") == _EIGHT_BIT_ACTIVATIONS
    return node.op_type == "QuantizeLinear" or node.op_type.startswith("DynamicQuantize")


def quantization_block(node: ir.Node) -> int | None:
    """How many neighbours share a scale in this quantizer. None if the whole tensor does."""
    return node.attributes["block_size"].as_int() if node.op_type == "MatMulNBits" else None


def resembles_attention(node: ir.Node) -> bool:
    return "Softmax" in node.op_type or "attention" in node.op_type.lower()
