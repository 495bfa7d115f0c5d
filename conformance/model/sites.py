"""Where a graph computes attention, and which inputs reach each part of it."""

from collections.abc import Iterable
from dataclasses import dataclass

import onnx_ir as ir

from .graph import (
    REARRANGING,
    constant,
    inputs,
    label,
    operand,
    operands,
    shortest_path,
    subgraphs,
)

_PRODUCTS = ("MatMul", "FusedMatMul", "Einsum", "Gemm")
_BETWEEN = (
    REARRANGING
    | {"Add", "Sub", "Mul", "Div", "Sum", "Neg", "Where", "Clip", "Max", "Min", "Tanh"}
    | {"Concat", "Slice", "Split", "Pad", "CastLike", "LogSoftmax"}
    | {"QuantizeLinear", "DequantizeLinear"}
)
_SOFTMAXES = ("Softmax", "BiasSoftmax", "Exp")
# For each fused operator: the inputs that hold Q, K and V, and those that hide keys.
_FUSED: dict[tuple[str, str], tuple[tuple[int, int, int], tuple[int, ...]]] = {
    ("", "Attention"): ((0, 1, 2), (3, 6)),
    ("com.microsoft", "Attention"): ((0, 0, 0), (3, 5)),
    ("com.microsoft", "QAttention"): ((0, 0, 0), (5,)),
    ("com.microsoft", "MultiHeadAttention"): ((0, 1, 2), (4, 5)),
    ("com.microsoft", "GroupQueryAttention"): ((0, 1, 2), (5, 10)),
    ("com.microsoft", "DecoderMaskedMultiHeadAttention"): ((0, 1, 2), (3, 4)),
    ("com.microsoft", "DecoderMaskedSelfAttention"): ((0, 0, 0), (3, 5)),
    ("com.microsoft", "LongformerAttention"): ((0, 0, 0), (3,)),
    ("com.microsoft", "PackedAttention"): ((0, 0, 0), (4, 5)),
    ("com.microsoft", "PackedMultiHeadAttention"): ((0, 1, 2), (5, 6)),
    ("com.microsoft", "PagedAttention"): ((0, 1, 2), ()),
    ("com.microsoft", "SparseAttention"): ((0, 1, 2), (8,)),
}

Origins = dict[ir.Value, frozenset[str]]


@dataclass(frozen=True, eq=False)
class Site:
    node: ir.Node
    """The softmax, or the fused operator."""
    path: tuple[ir.Node, ...]
    """From the product of Q and K to the product with V; a fused operator alone."""
    query: ir.Value
    key: ir.Value
    value: ir.Value
    masks: tuple[ir.Value, ...]
    """Whatever else joins the scores: masks, biases and scales."""

    @property
    def fused(self) -> bool:
        return len(self.path) == 1

    @property
    def output(self) -> ir.Value:
        return self.path[-1].outputs[0]


def find_sites(graph: ir.Graph) -> tuple[list[Site], list[str]]:
    """The sites in order, and the nodes that look like attention but are not recognised."""
    sites, others = [], []
    for node in graph.all_nodes():
        if site := _fused(node) or _decomposed(node):
            sites.append(site)
        elif "Softmax" in node.op_type or "attention" in node.op_type.lower():
            others.append(label(node))
    return sites, others


def _fused(node: ir.Node) -> Site | None:
    if (node.domain, node.op_type) not in _FUSED:
        return None
    parts, masks = _FUSED[node.domain, node.op_type]
    query, key, value = (operand(node, index) or operands(node)[0] for index in parts)
    hiding = tuple(mask for index in masks if (mask := operand(node, index)))
    return Site(node, (node,), query, key, value, hiding)


def _decomposed(node: ir.Node) -> Site | None:
    if node.op_type not in _SOFTMAXES:
        return None
    before = shortest_path(node, ir.Node.predecessors, _BETWEEN, factors)
    before = before or shortest_path(node, ir.Node.predecessors, _BETWEEN, _has_learnt_query)
    after = shortest_path(node, ir.Node.successors, _BETWEEN, factors)
    if not before or not after:
        return None
    path = (*reversed(before), *after[1:])
    inside = {value for step in path for value in step.outputs}
    value = next((v for v in factors(path[-1]) if v not in inside), None)
    if value is None:
        return None
    query, key = factors(path[0]) or operands(path[0])
    # A NaN guard, a row's maximum and its sum come from the scores, so they are no masks.
    uses = (use for step in path[:-1] for use in step.successors())
    inside |= {use.outputs[0] for use in uses if use.op_type.startswith(("IsNaN", "Reduce"))}
    joining = (v for step in path[1:-1] for v in operands(step) if v not in inside)
    return Site(node, path, query, key, value, tuple(v for v in joining if v is not value))


def factors(node: ir.Node) -> list[ir.Value]:
    """The two computed operands, if the node is a matrix product in any spelling."""
    if node.op_type == "ReduceSum":
        product = operands(node)[0].producer()
        found = operands(product) if product and product.op_type == "Mul" else []
    else:
        found = operands(node)[:2] if node.op_type in _PRODUCTS else []
    return found if len(found) == 2 and all(constant(v) is None for v in found) else []


def _has_learnt_query(node: ir.Node) -> bool:
    """Whether this is a product whose Q was folded into a constant. A weight has only two axes."""
    stored = [constant(v) for v in operands(node)] if node.op_type in ("MatMul", "Einsum") else []
    return len(stored) == 2 and stored[0] is not None and len(stored[0].shape) > 2


def origins(graph: ir.Graph, sites: list[Site]) -> Origins:
    """For each value, the inputs whose contents flow into it. Shapes and masks do not flow."""
    found = {value: frozenset([str(value.name)]) for value in inputs(graph)}
    ending = {site.path[-1]: site for site in sites}

    def visit(inner: ir.Graph) -> None:
        for node in inner:
            sources = [] if node.op_type in ("Shape", "Size") else operands(node)
            if site := ending.get(node):
                kept = [v for v in sources if site.fused and v not in site.masks]
                sources = [site.query, site.key, site.value, *kept]
            for branch in subgraphs(node):
                visit(branch)
                sources.extend(branch.outputs)
            found.update(dict.fromkeys(node.outputs, reaching(found, sources)))

    visit(graph)
    return found


def reaching(found: Origins, values: Iterable[ir.Value]) -> frozenset[str]:
    return frozenset().union(*(found.get(value, ()) for value in values))
