"""What a graph does with an input, which tells what the input is."""

import onnx_ir as ir

from .operators import REARRANGING
from .walking import constant, downstream, operand

_INDEXING = REARRANGING | {"Add", "Clip", "Concat", "Slice", "Where"}
_COPIES = ("Identity", "Cast")
_PRESENT_OF_PAST = {4: 1, 5: 2}
"""The outputs of ONNX's Attention that continue its past keys and values."""


def table_rows(value: ir.Value) -> int:
    """The rows in the smallest embedding table that an input indexes, or 0."""
    rows = []
    for node, index in downstream(value, _INDEXING):
        table = None
        if node.op_type in ("Gather", "GatherBlockQuantized") and index == 1:
            table = constant(node.inputs[0])
        elif node.op_type.endswith("EmbedLayerNormalization") and index < 2:
            table = constant(operand(node, 2 + 2 * index))  # The words' or the segments'.
        if table is not None and len(table.shape) == 2:
            rows.append(table.shape.numpy()[0])
    return min(rows, default=0)


def compared_with(value: ir.Value) -> int | None:
    """The number that an input is tested against, as ids are against the pad id."""
    for node, index in downstream(value, REARRANGING):
        number = constant(node.inputs[1 - index]) if node.op_type == "Equal" else None
        if number is not None and number.size == 1:
            return int(number.numpy().item())
    return None


def grown_output(value: ir.Value) -> str:
    """The output that is this input with new tokens appended, if there is one."""
    for node, index in downstream(value, _COPIES):
        if node.op_type == "Concat" and index == 0:
            grown = node.outputs[0]
        elif (node.domain, node.op_type) == ("", "Attention") and index in _PRESENT_OF_PAST:
            grown = node.outputs[min(_PRESENT_OF_PAST[index], len(node.outputs) - 1)]
        else:
            continue
        copies = [user.outputs[0] for user in grown.consumers() if user.op_type in _COPIES]
        for output in (grown, *copies):
            if output.is_graph_output():
                return str(output.name)
    return ""


def is_convolved(value: ir.Value) -> bool:
    """Whether convolutions make the tokens from it, as from an image or audio."""
    direct = [node for node, _ in downstream(value, ("Cast", "Unsqueeze"))]
    rearranged = [node for node, _ in downstream(value, REARRANGING | {"Pad"})]
    strided = [node for node in rearranged if max(node.attributes.get_ints("strides", [1])) > 1]
    return any(node.op_type == "Conv" for node in (*direct, *strided))
