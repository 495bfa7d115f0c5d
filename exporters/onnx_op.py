"""The Attention operator's own features, at opsets 23 to 25."""

from functools import partial

from ..spec.problem import Form, Sizes
from .route import MASKS, ROPES, Route, Signature
from .text import around_packed, from_text, node

_EVERY_OPSET = MASKS | {"causal", "scale", "softcap", "cache:past", "packed", "weights"}
_SUPPORTS = {
    23: _EVERY_OPSET | ROPES | {"rotated", "position_ids"},
    24: _EVERY_OPSET | {"cache:static", "present"},
    25: _EVERY_OPSET | {"cache:static", "window"},
}


def _has_negative_scale(form: Form) -> bool:
    """The operator is defined through the root of the scale."""
    return form.scale is not None and form.scale < 0


def _at_23(form: Form, sizes: Sizes) -> Form | None:
    """Only what scaled_dot_product_attention cannot say: `dynamo-attention` covers the rest."""
    if _has_negative_scale(form) or "M" in form.mask_axes:
        return None
    own = form.cache or form.softcap or form.weights or form.packed or form.rope
    return form if own or (form.causal and form.mask) else None


def _later(form: Form, sizes: Sizes) -> Form | None:
    # From opset 24 the operator may pad a last axis of 1, where the spec broadcasts it.
    return None if _has_negative_scale(form) or form.mask_axes.endswith("1") else form


def _through_torch(signature: Signature) -> bytes:
    from .modules import Operator
    from .tracing import with_dynamo

    return with_dynamo(Operator(signature), signature, opset_version=23)


def _written(signature: Signature, opset: int) -> bytes:
    form, sizes = signature.form, signature.example
    suffix = "3" * form.packed
    optional = ("mask", "past_key", "past_value", "valid_lengths")
    further = ("present_key", "present_value", "weights")
    left, right = form.window or (None, None)
    attention = node(
        [f"out{suffix}", *(name * (name in form.outputs) for name in further)],
        "Attention",
        [*(name + suffix for name in "qkv"), *(name * (name in form.inputs) for name in optional)],
        is_causal=int(form.causal),
        scale=form.scale,
        softcap=form.softcap,
        qk_matmul_output_mode=3 if form.weights else None,
        q_num_heads=sizes.heads if form.packed else None,
        kv_num_heads=sizes.kv_heads if form.packed else None,
        left_window_size=left,
        right_window_size=right,
    )
    nodes = around_packed(signature, [attention]) if form.packed else [attention]
    return from_text(signature, f'"": {opset}', nodes)


ROUTES = (
    Route("onnx-op+23", _SUPPORTS[23], _at_23, _through_torch, operator="Attention"),
    *(
        Route(
            f"onnx-op+{n}",
            _SUPPORTS[n],
            _later,
            partial(_written, opset=n),
            operator="Attention",
            is_swept=n == 24,
        )
        for n in (24, 25)
    ),
)
