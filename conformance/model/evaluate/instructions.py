"""What an evaluation needs to know of each node, worked out once for all evaluations."""

from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from ..graph.network import HALVES
from ..graph.walking import captured, operands, subgraphs

Half = np.dtype[Any] | None
"""The half type that a value is declared in, if it is in one."""


class Instruction(NamedTuple):
    node: ir.Node
    inputs: tuple[ir.Value | None, ...]
    outputs: tuple[ir.Value, ...]
    captured: list[ir.Value] | None
    """What its subgraphs take from outside. None if it has no subgraphs."""
    spent: list[ir.Value]
    """The values that nothing after it reads."""


class Program(NamedTuple):
    instructions: dict[ir.Graph, list[Instruction]]
    whole_numbers: dict[ir.Value, Array]
    """The Constant nodes of sizes and axes. They are a third of some graphs, and need no step."""


def program_of(model: ir.Model) -> Program:
    program = Program({}, {})
    for graph in model.graphs():
        steps = program.instructions[graph] = []
        last_reader: dict[ir.Value, Instruction] = {}
        for node in graph:
            if (numbers := _whole_numbers(node)) is not None:
                program.whole_numbers[node.outputs[0]] = numbers
                continue
            outer = captured(node) if subgraphs(node) else None
            steps.append(Instruction(node, tuple(node.inputs), tuple(node.outputs), outer, []))
            last_reader |= dict.fromkeys((*operands(node), *(outer or ())), steps[-1])
        for value, instruction in last_reader.items():
            if value.graph is graph and not value.is_graph_output():
                instruction.spent.append(value)
    return program


def half_type(dtype: ir.DataType | None) -> Half:
    return dtype.numpy() if dtype and dtype.numpy() in HALVES else None


def _whole_numbers(node: ir.Node) -> Array | None:
    stored = node.attributes.get("value") if node.op_type == "Constant" else None
    if stored is None or stored.type != ir.AttributeType.TENSOR:
        return None
    return np.asarray(stored.value.numpy()) if stored.value.dtype == ir.DataType.INT64 else None
