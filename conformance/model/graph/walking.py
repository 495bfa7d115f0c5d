"""Moving about in a graph."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator

import onnx_ir as ir

from ..findings.finding import NodeName

_PRODUCTS = ("MatMul", "FusedMatMul", "Einsum", "Gemm")


def inputs(graph: ir.Graph) -> list[ir.Value]:
    return [value for value in graph.inputs if not value.is_initializer()]


def ends(graph: ir.Graph) -> list[ir.Value]:
    return [*inputs(graph), *graph.outputs]


def weights(model: ir.Model) -> list[ir.TensorProtocol]:
    stored = [v.const_value for graph in model.graphs() for v in graph.initializers.values()]
    inline = [
        attribute.value  # as_tensor() checks a protocol, which is slower than the rest of loading.
        for node in model.graph.all_nodes()
        for attribute in node.attributes.values()
        if attribute.type == ir.AttributeType.TENSOR
    ]
    return [tensor for tensor in (*stored, *inline) if tensor is not None]


def subgraphs(node: ir.Node) -> list[ir.Graph]:
    attributes = node.attributes.values()
    return [a.as_graph() for a in attributes if a.type == ir.AttributeType.GRAPH and not a.is_ref()]


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def operand(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def captured(node: ir.Node) -> list[ir.Value]:
    """The values that a node's subgraphs take from outside."""
    outer: dict[ir.Value, None] = {}
    for graph in subgraphs(node):
        used = [value for inner in graph for value in (*operands(inner), *captured(inner))]
        outer |= dict.fromkeys(v for v in (*used, *graph.outputs) if v.graph is not graph)
    return list(outer)


def constant(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The stored tensor behind a value, even if it is cast or dequantized on the way."""
    while value is not None and (node := value.producer()):
        if node.op_type not in ("Cast", "DequantizeLinear", "Identity"):
            break
        value = node.inputs[0]
    return None if value is None else ir.convenience.get_const_tensor(value)


def factors(node: ir.Node) -> list[ir.Value]:
    """The two computed operands, if the node is a matrix product in any spelling."""
    found = []
    if node.op_type in _PRODUCTS:
        found = operands(node)[:2]
    elif node.op_type == "ReduceSum":
        product = operands(node)[0].producer()
        if product and product.op_type == "Mul":
            found = operands(product)
    return found if len(found) == 2 and all(constant(v) is None for v in found) else []


def downstream(value: ir.Value, through: Collection[str]) -> Iterator[tuple[ir.Node, int]]:
    """The uses of a value, nearest first, and of what these operators make from it."""
    queue, seen = deque([value]), set()
    while queue:
        for node, index in queue.popleft().uses():
            yield node, index
            if node.op_type in through and node not in seen:
                seen.add(node)
                queue.extend(node.outputs)


def upstream(value: ir.Value, through: Collection[str] | None = None) -> set[ir.Node]:
    """The nodes that a value is made by: all, or those reached through these operators alone."""
    waiting, found = [value], set[ir.Node]()
    while waiting:
        made = waiting.pop()
        node = made.producer()
        if node is None:
            continue
        if node.op_type == "If":  # Each of its outputs has sources of its own.
            waiting += [branch.outputs[made.index() or 0] for branch in subgraphs(node)]
        if node not in found:
            found.add(node)
            if through is None or node.op_type in through:
                waiting += operands(node)
                waiting += captured(node) if node.op_type != "If" else []
    return found


def shortest_path(
    start: ir.Node,
    neighbours: Callable[[ir.Node], Iterable[ir.Node]],
    through: Collection[str],
    is_goal: Callable[[ir.Node], object],
) -> list[ir.Node] | None:
    queue, seen = deque([[start]]), {start}
    while queue:
        path = queue.popleft()
        for node in neighbours(path[-1]):
            if is_goal(node):
                return [*path, node]
            if node.op_type in through and node not in seen:
                seen.add(node)
                queue.append([*path, node])
    return None


def name_of(node: ir.Node) -> NodeName:
    # PyTorch records the modules around a node as "root/path: Class/path: Class/operator".
    scopes = node.metadata_props.get("namespace", "").split("/")
    module = scopes[-2].partition(":")[0] if len(scopes) > 2 else ""
    return NodeName(node.op_type, node.name, module)
