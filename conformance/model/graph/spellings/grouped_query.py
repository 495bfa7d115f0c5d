"""The operands of ONNX Runtime's GroupQueryAttention, which also rotates and keeps the cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from .....reference.forward import pairs, split_heads
from .....spec.dtypes import Array
from ..operands import Operands, first, hiding, places, uses_only

PAST_KEY, PAST_VALUE, LAST_KEYS, TOTAL_LENGTH, BIAS, SINKS = 3, 4, 5, 6, 10, 11
_KNOWN = {"num_heads", "kv_num_heads", "scale", "softcap", "local_window_size", "smooth_softmax"}
_KNOWN |= {"do_rotary", "rotary_interleaved", "sliding_window_cache", "causal"}


def limit_passed(node: ir.Node, arguments: Sequence[Any]) -> str | None:
    batch, queries = arguments[0].shape[:2]
    if batch > 1 and 1 < queries < arguments[TOTAL_LENGTH].item():
        return "it takes several queries after a cache only in a batch of one"
    if (arguments[LAST_KEYS] == -1).any():
        return "it is told each row's last key, so it takes no empty row"
    if (
        node.attributes.get_int("sliding_window_cache")
        and (arguments[LAST_KEYS] + 1 < queries).any()
    ):
        return "with a sliding cache it takes no padded prompt"
    return None


def operands(node: ir.Node, arguments: Sequence[Any]) -> Operands | None:
    settings = node.attributes
    if not uses_only(node, _KNOWN, inputs=12, outputs=3) or not settings.get_int("causal", 1):
        return None
    if limit := limit_passed(node, arguments):
        raise ValueError(limit)
    past_key, past_value, last_keys, total, cos, sin, given_positions, bias, sinks = first(
        9, arguments[PAST_KEY:]
    )
    query, key, value = _by_head(node, *arguments[:3])
    queries, valid, total = query.shape[2], last_keys.reshape(-1) + 1, int(total.item())
    if key.shape[2] != queries or (given_positions is not None and given_positions.size < queries):
        return None
    # A first step may be padded on the right. A later one follows each row's last real token.
    cached = np.zeros_like(valid) if queries == total else valid - queries
    if settings.get_int("do_rotary"):
        at = cached[:, None] + np.arange(queries) if given_positions is None else given_positions
        layout = "interleaved" if settings.get_int("rotary_interleaved") else "half"
        query, key = (_rotated(x, cos[at][:, None], sin[at][:, None], layout) for x in (query, key))

    capacity = 0 if past_key is None else past_key.shape[2]
    slides = bool(settings.get_int("sliding_window_cache"))
    evicted = np.maximum(cached - capacity, 0) if slides else np.zeros_like(cached)
    slots = capacity + queries if slides else max(capacity, total)
    key = _written(past_key, key, cached - evicted, slots)
    value = _written(past_value, value, cached - evicted, slots)
    caches = (key, value)
    if slides:
        caches = (
            _newest(key, valid - evicted, capacity),
            _newest(value, valid - evicted, capacity),
        )

    position, index = places(queries, slots, cached - evicted)
    visible = (index <= position) & (index < (valid - evicted).reshape(-1, 1, 1, 1))
    if (window := settings.get_int("local_window_size", -1)) > 0:
        visible &= index > position - window
    added = hiding(visible)
    if bias is not None:
        added = (
            added + np.pad(bias, [(0, 0)] * 3 + [(0, max(slots - bias.shape[3], 0))])[..., :slots]
        )
    if sinks is None and settings.get_int("smooth_softmax") == 1:
        sinks = np.zeros(query.shape[1], np.float32)
    scale, softcap = settings.get_float("scale") or None, settings.get_float("softcap")
    return Operands(query, key, value, added, scale, True, caches, softcap, sinks)


def _by_head(node: ir.Node, query: Array, key: Array | None, value: Array | None) -> list[Array]:
    heads, kv_heads = (node.attributes[name].as_int() for name in ("num_heads", "kv_num_heads"))
    if key is None or value is None:
        return np.split(split_heads(query, heads + 2 * kv_heads), [heads, heads + kv_heads], axis=1)
    return [split_heads(query, heads), split_heads(key, kv_heads), split_heads(value, kv_heads)]


def _rotated(x: Array, cos: Array, sin: Array, layout: str) -> Array:
    """Features past the tables' width are left as they are."""
    first, second = pairs(layout, 2 * cos.shape[-1])
    turned = x.copy()
    turned[..., first] = x[..., first] * cos - x[..., second] * sin
    turned[..., second] = x[..., first] * sin + x[..., second] * cos
    return turned


def _written(past: Array | None, new: Array, starts: Array, slots: int) -> Array:
    batch, heads, count, size = new.shape
    whole = np.zeros((batch, heads, slots, size), new.dtype)
    for row, start in enumerate(starts):
        if past is not None:
            whole[row, :, :start] = past[row, :, :start]
        whole[row, :, start : start + count] = new[row]
    return whole


def _newest(whole: Array, ends: Array, capacity: int) -> Array:
    starts = np.maximum(ends - capacity, 0)
    return np.stack([whole[row, :, start : start + capacity] for row, start in enumerate(starts)])
