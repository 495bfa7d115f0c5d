"""Attention as one operator: ONNX's own, and those of ONNX Runtime."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx_ir as ir

from ..operands import Operands
from ..site import Diagonal, Geometry, Site, Trace, no_limit, no_operands
from ..terms import Bias, KeyMask, Lengths, Term
from ..walking import operand, operands
from . import grouped_query, multi_head, standard_attention

_PAST_KEY, _NONPAD_LENGTHS = 4, 6
"""Inputs of ONNX's Attention."""


def _one_query(node: ir.Node, arguments: Sequence[Any]) -> str | None:
    return "it takes one query at a time" if arguments[0].shape[1] != 1 else None


@dataclass(frozen=True)
class Operator:
    """Which of an operator's inputs is what."""

    query_key_value: tuple[int, int, int]
    key_mask: int | None = None
    bias: int | None = None
    lengths: int | None = None
    causal_by_default: bool = False
    limit_passed: Callable[[ir.Node, Sequence[Any]], str | None] | None = None
    read: Callable[[ir.Node, Sequence[Any]], Operands | None] | None = None


_APART, _PACKED = (0, 1, 2), (0, 0, 0)
_STANDARD = {
    "Attention": Operator(_APART, bias=3, lengths=_NONPAD_LENGTHS, read=standard_attention.operands)
}
_MICROSOFT = {
    "Attention": Operator(_PACKED, key_mask=3, bias=5, read=multi_head.operands_after_projection),
    "QAttention": Operator(_PACKED, key_mask=5),
    "MultiHeadAttention": Operator(_APART, key_mask=4, bias=5, read=multi_head.operands),
    "GroupQueryAttention": Operator(
        _APART,
        lengths=grouped_query.LAST_KEYS,
        bias=grouped_query.BIAS,
        causal_by_default=True,
        limit_passed=grouped_query.limit_passed,
        read=grouped_query.operands,
    ),
    "DecoderMaskedMultiHeadAttention": Operator(
        _APART, key_mask=3, bias=4, limit_passed=_one_query
    ),
    "DecoderMaskedSelfAttention": Operator(_PACKED, key_mask=3, bias=5, limit_passed=_one_query),
    "LongformerAttention": Operator(_PACKED, bias=3),
    "PackedAttention": Operator(_PACKED, lengths=4, bias=5),
    "PackedMultiHeadAttention": Operator(_APART, lengths=5, bias=6),
    "PagedAttention": Operator(_APART),
    "SparseAttention": Operator(_APART, lengths=8),
}
_BY_DOMAIN = {"": _STANDARD, "com.microsoft": _MICROSOFT}


def operator_of(node: ir.Node) -> Operator:
    """For the node of a fused site."""
    return _BY_DOMAIN[node.domain][node.op_type]


def site_at(node: ir.Node) -> Site | None:
    operator = _BY_DOMAIN.get(node.domain, {}).get(node.op_type)
    if operator is None or not operands(node):
        return None
    query, key, value = (operand(node, i) or operands(node)[0] for i in operator.query_key_value)
    terms = tuple(_terms(node, operator))
    masks = {term.value for term in terms}
    return Site(
        spelling=f"{node.domain}.{node.op_type}".lstrip("."),
        node=node,
        nodes=(node,),
        normalisers=(node,),
        query=query,
        key=key,
        value=value,
        terms=terms,
        measure=partial(_measure, node, query, key),
        other_contents=tuple(v for v in operands(node) if v not in masks),
        diagonal=_diagonal(node, operator),
        limit_passed=partial(operator.limit_passed, node) if operator.limit_passed else no_limit,
        operands=partial(operator.read, node) if operator.read else no_operands,
        window=_window(node),
        sliding_caches=_sliding_caches(node),
        takes_last_keys=node.op_type == "GroupQueryAttention"
        and not operand(node, grouped_query.BIAS),
    )


def _window(node: ir.Node) -> int | None:
    before = node.attributes.get_int("left_window_size", -1)
    window = max(node.attributes.get_int("local_window_size", 0), before + 1)
    return window or None


def _sliding_caches(node: ir.Node) -> tuple[ir.Value, ...]:
    if not node.attributes.get_int("sliding_window_cache"):
        return ()
    caches = (operand(node, at) for at in (grouped_query.PAST_KEY, grouped_query.PAST_VALUE))
    return tuple(filter(None, caches))


def _terms(node: ir.Node, operator: Operator) -> Iterator[Term]:
    for index, value in enumerate(node.inputs):
        if value is None:
            continue
        if index == operator.key_mask:
            yield KeyMask(
                value, node.attributes.get_float("mask_filter_value", multi_head.DEFAULT_FILL)
            )
        elif index == operator.bias:
            yield Bias(value)
        elif index == operator.lengths:
            yield Lengths(value)


def _diagonal(node: ir.Node, operator: Operator) -> Diagonal | None:
    flags = [n for n in ("is_causal", "unidirectional", "causal") if n in node.attributes]
    is_causal = node.attributes[flags[0]].value if flags else operator.causal_by_default
    if not is_causal:
        return None
    # ONNX's Attention moves its diagonal only past a cache that it is told of.
    knows_its_cache = node.domain or operand(node, _PAST_KEY) or operand(node, _NONPAD_LENGTHS)
    return "last-key" if knows_its_cache else "first-key"


def _measure(node: ir.Node, query: ir.Value, key: ir.Value, trace: Trace) -> Geometry:
    asked, answered = trace.shapes[query], trace.shapes[node.outputs[0]]
    stated_heads = node.attributes.get_int("num_heads") or node.attributes.get_int("q_num_heads")
    heads = stated_heads or asked[1]
    if (
        stated_heads and asked[-1] != answered[-1]
    ):  # Q is packed with K and V, or not yet projected.
        head_size = answered[-1] // heads
    elif len(asked) == 3:
        head_size = asked[-1] // heads
    else:
        head_size = asked[-1]
    keys = None
    if len(asked) == 4:
        past = None if node.domain else operand(node, _PAST_KEY)
        keys = trace.shapes[key][2] + (trace.shapes[past][2] if past else 0)
    scale = node.attributes.get_float("scale") or head_size**-0.5
    softcap = node.attributes.get_float("softcap") or None
    has_sinks = node.op_type == "GroupQueryAttention" and bool(operand(node, grouped_query.SINKS))
    return Geometry(
        heads, head_size, answered[-2], keys, scale, softcap=softcap, has_sinks=has_sinks
    )
