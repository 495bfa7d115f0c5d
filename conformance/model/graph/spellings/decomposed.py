"""Attention as a softmax between two matrix products."""

import math
from collections.abc import Iterator
from functools import partial

import onnx_ir as ir

from ..operators import QUANTIZERS, REARRANGING
from ..site import Geometry, Site, Trace
from ..terms import Arrays, Bias, Choice, Factor, Replacement, Term
from ..walking import constant, factors, operands, shortest_path

Path = tuple[ir.Node, ...]
_SOFTMAXES = ("Softmax", "BiasSoftmax", "Exp")
_BETWEEN = (
    REARRANGING
    | {"Add", "Sub", "Mul", "Div", "Sum", "Neg", "Where", "Clip", "Max", "Min", "Tanh"}
    | {"Concat", "Slice", "Split", "Pad", "CastLike", "LogSoftmax"}
    | QUANTIZERS
)
_BIASING = ("Add", "Sub", "Sum", "Min", "BiasSoftmax")
_SCALING = frozenset({"Mul", "Div"})
_AXES_STAY = frozenset({"Softmax", "Cast", "Where", "Dropout", "MatMul"})


def site_at(node: ir.Node) -> Site | None:
    path = _path_through(node) if node.op_type in _SOFTMAXES else None
    if path is None:
        return None
    made_here = {value for step in path for value in step.outputs}
    value = next((factor for factor in factors(path[-1]) if factor not in made_here), None)
    if value is None:
        return None
    query, key = factors(path[0]) or operands(path[0])
    return Site(
        spelling=f"{path[0].op_type}-{node.op_type}-{path[-1].op_type}",
        node=node,
        nodes=path,
        normalisers=tuple(step for step in path[1:] if "Mul" not in step.op_type),
        query=query,
        key=key,
        value=value,
        terms=tuple(_terms(path, node, {value, *made_here, *_from_the_scores(path)})),
        measure=partial(_measure, path, node, query, key, value),
        guarded=any(use.op_type == "IsNaN" for use in node.successors()),
    )


def _path_through(softmax: ir.Node) -> Path | None:
    before = shortest_path(softmax, ir.Node.predecessors, _BETWEEN, factors)
    before = before or shortest_path(softmax, ir.Node.predecessors, _BETWEEN, _has_learnt_query)
    after = shortest_path(softmax, ir.Node.successors, _BETWEEN, factors)
    return (*reversed(before), *after[1:]) if before and after else None


def _has_learnt_query(node: ir.Node) -> bool:
    """Whether this is a product whose Q was folded into a constant. A weight has only two axes."""
    if node.op_type not in ("MatMul", "Einsum") or len(operands(node)) != 2:
        return False
    stored = constant(node.inputs[0])
    return stored is not None and len(stored.shape) > 2


def _from_the_scores(path: Path) -> set[ir.Value]:
    """A NaN guard, a row's maximum and its sum. They rejoin the path, and are no masks."""
    uses = (use for step in path[:-1] for use in step.successors())
    return {use.outputs[0] for use in uses if use.op_type.startswith(("IsNaN", "Reduce"))}


def _terms(path: Path, softmax: ir.Node, not_terms: set[ir.Value]) -> Iterator[Term]:
    for step in path[1:-1]:
        for index, value in enumerate(step.inputs):
            if value is None or value in not_terms:
                continue
            if step.op_type == "Where":
                yield _choice(path, softmax, step) if index == 0 else Replacement(value)
            elif step.op_type == "Mul":
                yield Factor(value)
            elif step.op_type in _BIASING:
                yield Bias(value, is_subtracted=step.op_type == "Sub" and index == 1)
            else:
                yield Term(value)


def _choice(path: Path, softmax: ir.Node, where: ir.Node) -> Choice:
    condition, if_true, if_false = operands(where)
    true_keeps = if_true.producer() in path
    is_after_softmax = path.index(where) > path.index(softmax)
    return Choice(condition, if_false if true_keeps else if_true, true_keeps, is_after_softmax)


def _measure(
    path: Path, softmax: ir.Node, query: ir.Value, key: ir.Value, value: ir.Value, trace: Trace
) -> Geometry:
    scores = trace.shapes[operands(softmax)[0]]
    # Windows and groups of heads are folded into the batch only when the heads have an axis.
    heads = scores[1] if len(scores) == 4 else max(math.prod(scores[:-2]) // trace.batch, 1)
    queries, keys = (1, *scores)[-2:]

    before, after = path[: path.index(softmax)], path[path.index(softmax) :]
    scaling = [*before, *_scaling_of(query, trace.arrays), *_scaling_of(key, trace.arrays)]
    scale = path[0].attributes.get_float("alpha") or 1.0
    scale *= math.prod(_factor(node, trace.arrays) for node in scaling)

    sums_last_axis = {s.op_type for s in after} <= _AXES_STAY and after[-1].inputs[1] is value
    normalises_last_axis = softmax.attributes.get_int("axis", -1) in (-1, len(scores) - 1)
    wrong_axis = sums_last_axis and not normalises_last_axis
    steps = [step.op_type for step in before]
    softcap = None
    if "Tanh" in steps:
        softcap = math.prod(_factor(node, trace.arrays) for node in before[steps.index("Tanh") :])
    head_size = trace.shapes[query][-1]
    return Geometry(heads, head_size, queries, keys, scale, wrong_axis, softcap, "Concat" in steps)


def _scaling_of(value: ir.Value, numbers: Arrays) -> Iterator[ir.Node]:
    """The nodes that only rearrange or scale Q or K on its way to the product."""
    while (node := value.producer()) and node.op_type in REARRANGING | QUANTIZERS | _SCALING:
        tensors = [each for each in operands(node) if each not in numbers]
        if node.op_type in _SCALING and (len(tensors) != 1 or _is_integer_product(tensors[0])):
            return
        yield node
        value = tensors[0] if tensors else operands(node)[0]


def _is_integer_product(value: ir.Value) -> bool:
    """What multiplies it is the scale of a quantizer, and not that of attention."""
    cast = value.producer()
    return cast is not None and any(n.op_type == "MatMulInteger" for n in cast.predecessors())


def _factor(node: ir.Node, arrays: Arrays) -> float:
    """The single number by which a node multiplies."""
    if node.op_type not in _SCALING:
        return 1.0
    known = (arrays[value] for value in operands(node) if value in arrays)
    number = math.prod(float(array.item()) for array in known if array.size == 1 and array.item())
    return 1 / number if node.op_type == "Div" else number
