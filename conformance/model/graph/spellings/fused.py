"""Attention as one operator: ONNX's own, and those of ONNX Runtime."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx_ir as ir

from ..site import Diagonal, Geometry, Site, Trace, no_limit
from ..terms import Bias, KeyMask, Lengths, Term
from ..walking import operand, operands

_DEFAULT_FILL = -1e4
_PAST_KEY, _NONPAD_LENGTHS = 4, 6
"""Inputs of ONNX's Attention."""
_LAST_KEYS, _TOTAL_LENGTH = 5, 6
"""Inputs of GroupQueryAttention."""


def _one_query(arguments: Sequence[Any]) -> str | None:
    return "it takes one query at a time" if arguments[0].shape[1] != 1 else None


def _limits_of_grouped_queries(arguments: Sequence[Any]) -> str | None:
    batch, queries = arguments[0].shape[:2]
    if batch > 1 and 1 < queries < arguments[_TOTAL_LENGTH].item():
        return "it takes several queries after a cache only in a batch of one"
    if (arguments[_LAST_KEYS] == -1).any():
        return "it is told each row's last key, so it takes no empty row"
    return None


@dataclass(frozen=True)
class Operator:
    """Which of an operator's inputs is what."""

    query_key_value: tuple[int, int, int]
    key_mask: int | None = None
    bias: int | None = None
    lengths: int | None = None
    causal_by_default: bool = False
    limit_passed: Callable[[Sequence[Any]], str | None] = no_limit


_APART, _PACKED = (0, 1, 2), (0, 0, 0)
_STANDARD = {"Attention": Operator(_APART, bias=3, lengths=_NONPAD_LENGTHS)}
_MICROSOFT = {
    "Attention": Operator(_PACKED, key_mask=3, bias=5),
    "QAttention": Operator(_PACKED, key_mask=5),
    "MultiHeadAttention": Operator(_APART, key_mask=4, bias=5),
    "GroupQueryAttention": Operator(
        _APART,
        lengths=_LAST_KEYS,
        bias=10,
        causal_by_default=True,
        limit_passed=_limits_of_grouped_queries,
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
        limit_passed=operator.limit_passed,
    )


def _terms(node: ir.Node, operator: Operator) -> Iterator[Term]:
    for index, value in enumerate(node.inputs):
        if value is None:
            continue
        if index == operator.key_mask:
            yield KeyMask(value, node.attributes.get_float("mask_filter_value", _DEFAULT_FILL))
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
    return Geometry(heads, head_size, answered[-2], keys, scale)
