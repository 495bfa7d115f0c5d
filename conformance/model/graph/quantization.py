"""Every quantized operator of attention, written as a float one between quantizers."""

import onnx_ir as ir

from .operators import quantizes
from .signed_weights import state_zero_points
from .walking import inputs, operand

_PLAIN_INPUTS = {"QLinearMatMul": 0, "QLinearAdd": 0, "QLinearMul": 0, "QLinearSoftmax": 0}
_PLAIN_INPUTS |= {"QLinearWhere": 1}
"""After these, each input comes with its scale and zero point. The output's two come last."""


def spell_out_quantization(model: ir.Model) -> None:
    """It means the same, and sites and noise then need to know only one form."""
    for node in list(model.graph.all_nodes()):
        if node.op_type in _PLAIN_INPUTS:
            _between_quantizers(node)
    state_zero_points(model)
    for value in inputs(model.graph):
        _give_noise_a_place(model.graph, value)


def _between_quantizers(node: ir.Node) -> None:
    assert node.graph
    plain, operator = _PLAIN_INPUTS[node.op_type], node.op_type.removeprefix("QLinear")
    count = 1 if operator == "Softmax" else 2
    widened = [
        ir.node("DequantizeLinear", node.inputs[at : at + 3], name=f"{node.name}/input{at}")
        for at in range(plain, plain + 3 * count, 3)
    ]
    settings = {"axis": node.attributes.get_int("axis", -1)} if operator == "Softmax" else {}
    operands = [*node.inputs[:plain], *(each.outputs[0] for each in widened)]
    computed = ir.node(operator, operands, settings, name=node.name)
    scaling = [operand(node, plain + 3 * count + at) for at in (0, 1)]
    narrowed = ir.node(
        "QuantizeLinear", [computed.outputs[0], *scaling], name=f"{node.name}/output"
    )
    new = [*widened, computed, narrowed]
    for each in new:
        each.outputs[0].name = f"{node.outputs[0].name}/{each.name}/{each.op_type}"
    ir.convenience.replace_nodes_and_values(
        node.graph, node, [node], new, node.outputs, narrowed.outputs
    )


def _give_noise_a_place(graph: ir.Graph, value: ir.Value) -> None:
    """Noise is added to a node's results, and an input that is quantized at once has no node."""
    if takers := [user for user, index in value.uses() if index == 0 and quantizes(user)]:
        copy = ir.node("Identity", [value], name=f"{value.name}/copy")
        copy.outputs[0].name = copy.name
        graph.insert_before(graph[0], copy)
        for taker in takers:
            taker.replace_input_with(0, copy.outputs[0])
