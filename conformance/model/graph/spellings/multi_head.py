"""The operands of ONNX Runtime's MultiHeadAttention, and of its Attention, which also projects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from .....reference.forward import split_heads
from .....spec.dtypes import Array
from ..operands import Operands, first, hiding, places, uses_only

DEFAULT_FILL = -1e4
_KNOWN = {"num_heads", "scale", "mask_filter_value", "unidirectional", "qkv_hidden_sizes"}


def operands(node: ir.Node, arguments: Sequence[Any]) -> Operands | None:
    query, key, value, added, mask, bias, *past = first(8, arguments)
    if not uses_only(node, _KNOWN, inputs=8, outputs=3) or value is None:
        return None
    if added is not None:
        width = query.shape[-1]
        query = query + added[:width]
        if key.ndim == 3:  # With four axes they are a cache, which has had its bias.
            key, value = key + added[width : 2 * width], value + added[2 * width :]
    return _joined(node, [query, key, value], past, mask, bias)


def operands_after_projection(node: ir.Node, arguments: Sequence[Any]) -> Operands | None:
    if not uses_only(node, _KNOWN, inputs=6, outputs=2):
        return None
    states, weights, added, mask, past, bias = first(6, arguments)
    projected = np.tensordot(states, weights, 1) + (0 if added is None else added)
    widths = node.attributes.get_ints("qkv_hidden_sizes") or [weights.shape[1] // 3] * 3
    parts = np.split(projected, np.cumsum(widths[:2]), axis=-1)
    found = _joined(node, parts, [None, None] if past is None else list(past), mask, bias)
    if found is None or len(node.outputs) == 1:
        return found
    return replace(found, caches=(np.stack(found.caches),))


def _joined(
    node: ir.Node, parts: list[Array], past: list[Any], mask: Array | None, bias: Array | None
) -> Operands | None:
    heads = node.attributes["num_heads"].as_int()
    query, key, value = (x if x.ndim == 4 else split_heads(x, heads) for x in parts)
    cached = 0 if past[0] is None else past[0].shape[2]
    if past[0] is not None:
        key, value = np.concat([past[0], key], 2), np.concat([past[1], value], 2)
    batch, _, queries, _ = query.shape
    keys = key.shape[2]
    position, index = places(queries, keys, cached)
    total = hiding(
        index <= position if node.attributes.get_int("unidirectional") else np.array(True)
    )
    if mask is not None:
        if mask.shape == (batch,):
            shown = index < mask.reshape(-1, 1, 1, 1)
        elif mask.ndim in (2, 3):
            shown = mask.reshape(batch, 1, -1, mask.shape[-1]) != 0
        else:
            return None
        total = total + hiding(shown, node.attributes.get_float("mask_filter_value", DEFAULT_FILL))
    if bias is not None:
        if bias.shape[2:] != (queries, keys):
            raise ValueError(
                f"its bias is {list(bias.shape)}, for {queries} queries and {keys} keys"
            )
        total = total + bias
    scale = node.attributes.get_float("scale") or None
    return Operands(query, key, value, total, scale, joins_heads=True, caches=(key, value))
