"""ONNX's LinearAttention by the spec's own reference, so that no runtime vouches for itself."""

from typing import Any

import numpy as np
import onnx_ir as ir

from ....reference.forward import join_heads, split_heads
from ....reference.linear import Recurrence
from ....spec.dtypes import Array
from ....spec.problem import Form, Problem, Sizes

_TOKENS_AT_ONCE = 16
"""The reference holds a state for each."""


def is_linear_attention(node: ir.Node) -> bool:
    return (node.domain, node.op_type) == ("", "LinearAttention")


def linear_results(node: ir.Node, arguments: list[Any]) -> list[Array]:
    q, k, v, state, decay, beta = arguments + [None] * (6 - len(arguments))
    heads, kv_heads = (node.attributes[name].as_int() for name in ("q_num_heads", "kv_num_heads"))
    rule: Any = node.attributes.get_string("update_rule", "gated_delta")
    form = Form(rule=rule, scale=node.attributes.get_float("scale") or None)
    by_token = {"q": split_heads(q, heads)}
    by_token |= {"k": split_heads(k, kv_heads), "v": split_heads(v, kv_heads)}
    if "gated" in rule:
        by_token["decay"] = split_heads(decay, kv_heads)
    if "delta" in rule:
        by_token["beta"] = split_heads(beta, beta.shape[2])
    (batch, _, tokens, size), value_size = by_token["k"].shape, by_token["v"].shape[3]
    if state is None:
        state = np.zeros((batch, kv_heads, size, value_size))
    parts = []
    for start in range(0, tokens, _TOKENS_AT_ONCE):
        some = {name: x[:, :, start : start + _TOKENS_AT_ONCE] for name, x in by_token.items()}
        count = some["k"].shape[2]
        sizes = Sizes(batch, heads, kv_heads, count, count, 0, size, value_size)
        recurrence = Recurrence(Problem(form, sizes, "float32", some | {"past_state": state}))
        parts.append(recurrence.out)
        state = recurrence.present_state
    return [join_heads(np.concat(parts, axis=2)).astype(np.float32), state.astype(np.float32)]
