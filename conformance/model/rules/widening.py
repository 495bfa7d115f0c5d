"""Computing some nodes of a half-precision graph in float32."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from ..graph.network import HALVES
from ..graph.walking import operands
from .subject import Subject
from .writing import Writer, reroute


def widen(subject: Subject, nodes: Collection[ir.Node]) -> None:
    """Values pass between these nodes in float32, and are cast where they enter or leave."""
    in_order = [node for node in subject.network.nodes if node in nodes]
    wide: set[ir.Value] = set()
    for node in in_order:
        write = Writer(subject.network.model, node)
        for value in dict.fromkeys(operands(node)):
            if value not in wide and _is_half(subject, value) and node.op_type != "Cast":
                reroute(node, value, write.cast(value, np.float32))
        results = [value for value in node.outputs if _is_half(subject, value)]
        if node.op_type == "Cast" and results:
            node.attributes["to"] = ir.AttrInt64("to", int(ir.DataType.FLOAT))
        wide.update(results)
        for value in results:
            _narrow_for_others(subject, value, nodes)


def _is_half(subject: Subject, value: ir.Value) -> bool:
    return value in subject.seen and subject.seen[value].dtype in HALVES


def _narrow_for_others(subject: Subject, value: ir.Value, nodes: Collection[ir.Node]) -> None:
    producer, half = value.producer(), ir.DataType.from_numpy(subject.seen[value].dtype)
    assert producer
    assert producer.graph
    others = [user for user in value.consumers() if user not in nodes]
    if others or value.is_graph_output():
        cast = ir.node("Cast", [value], {"to": int(half)})
        producer.graph.insert_after(producer, cast)
        narrow = cast.outputs[0]
        narrow.type, narrow.shape = ir.TensorType(half), value.shape
        for user in others:
            reroute(user, value, narrow)
        if value.is_graph_output():
            producer.graph.outputs[producer.graph.outputs.index(value)] = narrow
            narrow.name, value.name = value.name, f"{value.name}/float32"
    value.type = ir.TensorType(ir.DataType.FLOAT)
