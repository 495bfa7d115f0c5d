"""Calls of functions with the signatures of flash-attn's three public ones. They take no mask."""

from dataclasses import replace

from ..spec.artefacts import Artefact, Call, Keyword
from ..spec.problem import Form, Sizes
from .direct import gradients_of
from .route import ROPES, Route, Signature

_EVERY_CALL = frozenset(
    {"causal", "window", "scale", "softcap", "alibi", "sinks", "lse", "packed", "ends_aligned"}
    | {"cache:past"}
)
_UNBOUNDED = -1


def _with_ends_aligned(form: Form, sizes: Sizes) -> Form | None:
    """These functions always put the last query at the last key."""
    has_positions = form.causal or form.window or form.alibi
    is_aligned = form.ends_aligned or form.cache == "static" or sizes.queries == sizes.keys
    return replace(form, packed=False) if is_aligned or not has_positions else None


def _without_a_past(form: Form, sizes: Sizes) -> Form | None:
    aligned = _with_ends_aligned(form, sizes)
    if aligned and form.cache == "past":
        return replace(aligned, cache="", ends_aligned=True)
    return aligned


def _with_a_cache(form: Form, sizes: Sizes) -> Form | None:
    """Only new keys are rotated, and in pairs of at least 16 features."""
    if form.rope and (form.cache != "past" or (form.rotated or sizes.head_size) % 16):
        return None
    return _with_ends_aligned(form, sizes)


def _call(signature: Signature) -> Call:
    form = signature.form
    keywords: dict[str, Keyword] = {"causal": True} if form.causal else {}
    if form.scale is not None:
        keywords["softmax_scale"] = form.scale
    if form.window:
        left, right = (_UNBOUNDED if side is None else side for side in form.window)
        keywords["window_size"] = left, right
    if form.softcap:
        keywords["softcap"] = form.softcap
    if form.rope:
        keywords["rotary_interleaved"] = form.rope == "interleaved"
    return Call(
        tuple(keywords.items()),
        (),
        gradients_of(form),
        signature.route,
        form.lse,
        form.page,
        form.placing,
    )


_FOR_MASKS = {
    "padding": ("window", "band"),
    "holes": ("softcap", "sinks"),
    "bias": ("alibi", "lse"),
}
ROUTES = (
    Route(
        "flash",
        _EVERY_CALL | {"grad"},
        _without_a_past,
        _call,
        gives=Artefact.CALL,
        is_swept=True,
        sweeps_instead=_FOR_MASKS | {"causal": ("ends",), "static": ("lse", "ends")},
    ),
    Route(
        "flash-varlen",
        _EVERY_CALL | {"grad", "cache:static", "ragged", "page"},
        _without_a_past,
        _call,
        gives=Artefact.CALL,
        is_swept=True,
        sweeps_instead=_FOR_MASKS | {"causal": ("ragged",), "static": ("static", "paged")},
    ),
    Route(
        "flash-kvcache",
        _EVERY_CALL
        | ROPES
        | {"rotated", "cache:static", "page", "placing:shuffled", "placing:left-padded"},
        _with_a_cache,
        _call,
        gives=Artefact.CALL,
        is_swept=True,
        sweeps_instead=_FOR_MASKS | {"causal": ("paged",)},
    ),
)
