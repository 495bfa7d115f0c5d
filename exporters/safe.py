"""An export of scaled_dot_product_attention that follows the spec, for your own models too."""

import math
from collections.abc import Callable
from typing import Any

from .route import SDPA_MODULE, Route, Signature, as_sdpa


def safe_translations() -> dict[Any, Callable[..., Any]]:
    """Pass this to torch.onnx.export as `custom_translation_table`, at opset 18 or later.

    Attention is then computed in float32 with standard operators, keys are hidden with -inf,
    rows with no visible key give zeros, and any scale works.
    """
    import torch

    return {torch.ops.aten.scaled_dot_product_attention.default: _attention}


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    from onnx_ir import DataType, tensor
    from onnxscript import opset18

    op: Any = opset18
    if dropout_p:
        raise ValueError("attention has dropout: call model.eval() before exporting")
    wide = DataType.DOUBLE if query.dtype == DataType.DOUBLE else DataType.FLOAT
    rank = len(key.shape)

    def number(x: float) -> Any:
        return op.Constant(value=tensor(x, dtype=wide))

    def size(x: Any, axis: int) -> Any:
        return op.Squeeze(op.Shape(x, start=axis, end=axis + 1 or None))

    def count_to(end: Any) -> Any:
        return op.Range(op.Constant(value_int=0), end, op.Constant(value_int=1))

    q, k, v = (op.Cast(x, to=wide) for x in (query, key, value))
    if enable_gqa:
        heads = size(q, -3)
        k, v = (
            op.Gather(x, op.Div(count_to(heads), op.Div(heads, size(x, -3))), axis=-3)
            for x in (k, v)
        )
    if scale is None:
        q = op.Div(q, op.Sqrt(op.Cast(size(q, -1), to=wide)))
    else:
        q = op.Mul(q, number(scale))

    def attend(logits: Any) -> Any:
        # This Reshape moves nothing, but keeps OpenVINO from a fused kernel that goes wrong once
        # it has been run with a single key.
        same = op.Constant(value_ints=[0] * max(rank, len(query.shape)))
        return op.MatMul(op.Reshape(op.Softmax(logits, axis=-1), same), v)

    scores = op.MatMul(q, op.Transpose(k, perm=[*range(rank - 2), rank - 1, rank - 2]))
    last = op.Constant(value_ints=[-1])
    if is_causal:
        seen = op.LessOrEqual(count_to(size(k, -2)), op.Unsqueeze(count_to(size(q, -2)), last))
        scores = op.Add(scores, op.Where(seen, number(0), number(-math.inf)))
    if attn_mask is None:
        return op.Cast(attend(scores), to=query.dtype)
    if attn_mask.dtype == DataType.BOOL:
        seen, bias = attn_mask, op.Where(attn_mask, number(0), number(-math.inf))
    else:
        bias = op.Cast(attn_mask, to=wide)
        seen = op.Not(op.Equal(bias, number(-math.inf)))
    # Empty rows are found in the mask, so no NaN is ever computed and none is ever hidden.
    has_key = op.Greater(op.ReduceMax(op.Cast(seen, to=wide), last), number(0))
    out = attend(op.Add(scores, op.Where(has_key, bias, number(0))))
    return op.Cast(op.Where(has_key, out, number(0)), to=query.dtype)


def _build(signature: Signature) -> bytes:
    from .modules import Layer, sdpa
    from .tracing import with_dynamo

    table = safe_translations()
    return with_dynamo(Layer(signature, sdpa), signature, custom_translation_table=table)


ROUTES = (
    Route("safe", SDPA_MODULE, as_sdpa, _build),
    Route("safe+static", SDPA_MODULE, as_sdpa, _build, static=True),
)
