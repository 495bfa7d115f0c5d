"""ONNX Runtime's own operators, within the limits that their documentation states."""

from dataclasses import replace

from ..spec.problem import Form, Sizes
from ..spec.storing import LARGEST_CODE
from ..spec.visibility import as_one_mask
from . import codes
from .route import CACHES, MASKS, ROPES, Route, Signature
from .text import around_packed, from_text, node

_OPSETS = '"": 20, "com.microsoft": 1'
_HEADS = ("heads", "kv_heads")
_GROUP_QUERY = ROPES | {"causal", "window", "scale", "softcap", "cache:past", "packed", "present"}
_GROUP_QUERY |= {"rotated", "sinks", "per_channel", *(f"quantised:{kind}" for kind in LARGEST_CODE)}


def _as_multi_head(form: Form, sizes: Sizes) -> Form | None:
    if sizes.heads != sizes.kv_heads or form.scale == 0:  # A scale of 0 stands for the default.
        return None
    form = replace(form, packed=False)
    if form.window or form.cache == "static" or (form.causal and sizes.queries != sizes.keys):
        form = as_one_mask(form)
    if not form.mask or (form.mask, form.mask_axes) == ("bool", "B11S"):
        return form
    axes = as_one_mask(form).mask_axes
    return replace(form, mask="add" if "H" in axes else form.mask, mask_axes=axes)


def _multi_head(signature: Signature) -> bytes:
    form, nodes = signature.form, []
    if form.mask == "bool":
        nodes = [
            f"ones = Constant <value_ints = {[1, 2] if form.mask_axes == 'B11S' else [1]}> ()",
            "squeezed = Squeeze (mask, ones)",
            "padding = Cast <to = 6> (squeezed)",
        ]
    masks = ["padding" * (form.mask == "bool"), "mask" * (form.mask == "add")]
    attention = node(
        ["out3", *(name for name in form.outputs if name != "out")],
        "com.microsoft.MultiHeadAttention",
        ["q3", "k3", "v3", "", *masks, *_past(form)],
        num_heads=signature.example.heads,
        unidirectional=int(form.causal),
        scale=form.scale,
    )
    return from_text(signature, _OPSETS, around_packed(signature, [*nodes, attention]))


def _as_group_query(form: Form, sizes: Sizes) -> Form | None:
    square = sizes.queries == sizes.keys and sizes.head_size == sizes.value_size
    batched_chunk = sizes.batch > 1 and sizes.queries > 1 and sizes.past > 0
    if not (form.causal and square) or batched_chunk or sizes.head_size % (16 if form.rope else 8):
        return None
    return replace(form, packed=False)


def _group_query(signature: Signature) -> bytes:
    form, sizes = signature.form, signature.example
    nodes = [
        "one = Constant <value_ints = [1]> ()",
        "items = Shape <start = 0, end = 1> (q)",
        "new = Shape <start = 2, end = 3> (k)",
        "old = Shape <start = 2, end = 3> (past_key)" if form.cache else "old = Sub (new, new)",
        "length = Add (old, new)",
        "total = Cast <to = 6> (length)",
        "last = Sub (length, one)",
        "lasts = Expand (last, items)",
        "seqlens = Cast <to = 6> (lasts)",
    ]
    suffix = codes.SUFFIX if form.quantised else ""
    scales = '"PER_CHANNEL"' if form.per_channel else '"PER_TENSOR"'
    optional = ("cos", "sin", "position_ids", "mask", "sinks", "k_scale", "v_scale")
    attention = node(
        ["out3", f"present_key{suffix}", f"present_value{suffix}"],
        "com.microsoft.GroupQueryAttention",
        [
            "q3",
            "k3",
            "v3",
            *(name + suffix for name in _past(form)),
            "seqlens",
            "total",
            *(name if name in form.inputs else "" for name in optional),
        ],
        num_heads=sizes.heads,
        kv_num_heads=sizes.kv_heads,
        scale=form.scale,
        softcap=form.softcap,
        # This window counts the query's own token.
        local_window_size=(form.window[0] or 0) + 1 if form.window else None,
        do_rotary=int(bool(form.rope)),
        rotary_interleaved=int(form.rope == "interleaved"),
        k_quant_type=scales if form.quantised else None,
        v_quant_type=scales if form.quantised else None,
        kv_cache_bit_width={"": None, "int4": 4}.get(form.quantised, 8),
    )
    nodes += codes.around(attention, signature) if form.quantised else [attention]
    return from_text(signature, _OPSETS, around_packed(signature, nodes))


def _past(form: Form) -> list[str]:
    return ["past_key", "past_value"] if form.cache else ["", ""]


ROUTES = (
    Route(
        "ort-fused+mha",
        MASKS | CACHES | {"causal", "window", "scale", "packed", "present"},
        _as_multi_head,
        _multi_head,
        _HEADS,
        operator="MultiHeadAttention",
        runtimes="ort-*",
        is_swept=True,
    ),
    Route(
        "ort-fused+gqa",
        _GROUP_QUERY,
        _as_group_query,
        _group_query,
        _HEADS,
        operator="GroupQueryAttention",
        runtimes="ort-*",
        is_swept=True,
    ),
)
