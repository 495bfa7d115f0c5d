"""How much a node is about to allocate, for the operators whose results can dwarf their inputs."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import onnx_ir as ir

_BROADCASTING = frozenset(
    {"Add", "Sub", "Mul", "Div", "Pow", "Where", "Max", "Min", "Sum", "And", "Or", "Xor"}
    | {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
)


def result_elements(node: ir.Node, arguments: Sequence[Any]) -> int:
    """Zero if the operator is not one of those. Inputs that are not valid for it may raise."""
    operator = node.op_type
    if operator in _BROADCASTING:
        return _broadcast(*(array.shape for array in arguments))
    if operator == "MatMul":
        left, right = (array.shape for array in arguments)
        return _broadcast((*left[:-1], 1), (*right[:-2], 1, right[-1])) if len(right) > 1 else 0
    if operator == "Einsum":
        return _einsum(node.attributes["equation"].as_string(), arguments)
    if operator == "Expand":
        return _broadcast(arguments[0].shape, arguments[1].tolist())
    if operator == "Tile":
        return int(arguments[0].size * math.prod(arguments[1].tolist()))
    if operator == "ConstantOfShape":
        return int(math.prod(arguments[0].tolist()))
    if operator == "Range":
        start, limit, step = (array.item() for array in arguments)
        return int((limit - start) / step)
    if operator.endswith("Attention"):
        return _scores(node, arguments[0].shape)
    return 0


def _broadcast(*shapes: Sequence[int]) -> int:
    columns = zip_longest(*(reversed(shape) for shape in shapes), fillvalue=1)
    return math.prod(0 if 0 in sizes else max(sizes) for sizes in columns)


def _einsum(equation: str, arguments: Sequence[Any]) -> int:
    given, _, result = equation.replace(" ", "").partition("->")
    sizes: dict[str, int] = {}
    for letters, array in zip(given.split(","), arguments, strict=True):
        sizes |= zip(reversed(letters.rpartition(".")[2]), reversed(array.shape), strict=False)
    return math.prod(sizes.get(letter, 1) for letter in result)


def _scores(node: ir.Node, query: tuple[int, ...]) -> int:
    """As in self-attention with no cache."""
    heads = node.attributes.get_int("num_heads") or node.attributes.get_int("q_num_heads") or 1
    return heads * math.prod(query[:-1]) * query[-2] if len(query) in (3, 4) else 0
