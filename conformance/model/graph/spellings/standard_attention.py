"""The operands of ONNX's Attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from .....reference.forward import split_heads
from .....spec.dtypes import Array
from ..operands import Operands, first, hiding, places, uses_only

_KNOWN = {"is_causal", "q_num_heads", "kv_num_heads", "scale", "softcap", "softmax_precision"}
_KNOWN |= {"left_window_size", "right_window_size", "qk_matmul_output_mode"}


def operands(node: ir.Node, arguments: Sequence[Any]) -> Operands | None:
    if not uses_only(node, _KNOWN, inputs=7, outputs=3):
        return None
    settings = node.attributes
    query, key, value, mask, past_key, past_value, valid = first(7, arguments)
    is_packed = query.ndim == 3
    if is_packed:
        query = split_heads(query, settings["q_num_heads"].as_int())
        key, value = (split_heads(x, settings["kv_num_heads"].as_int()) for x in (key, value))
    offset = 0 if valid is None else valid - query.shape[2]
    if past_key is not None:
        offset = past_key.shape[2]
        key, value = np.concat([past_key, key], 2), np.concat([past_value, value], 2)

    position, index = places(query.shape[2], key.shape[2], offset)
    visible = np.ones((), bool) if valid is None else index < valid.reshape(-1, 1, 1, 1)
    if settings.get_int("is_causal"):
        visible = visible & (index <= position)
    if (left := settings.get_int("left_window_size", -1)) >= 0:
        visible = visible & (index >= position - left)
    if (right := settings.get_int("right_window_size", -1)) >= 0:
        visible = visible & (index <= position + right)
    bias = hiding(visible) if mask is None else hiding(visible) + _as_bias(mask, key.shape[2])
    scale, softcap = settings.get_float("scale"), settings.get_float("softcap")
    return Operands(query, key, value, bias, scale, is_packed, (key, value), softcap)


def _as_bias(mask: Array, keys: int) -> Array:
    """The keys past the end of a short mask are hidden."""
    bias = hiding(mask) if mask.dtype == bool else mask.astype(np.float32)
    if not 1 < bias.shape[-1] < keys:
        return bias
    missing = [(0, 0)] * (bias.ndim - 1) + [(0, keys - bias.shape[-1])]
    return np.pad(bias, missing, constant_values=-np.inf)
