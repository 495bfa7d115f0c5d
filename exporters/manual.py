"""Attention as people write it by hand, and nn.MultiheadAttention."""

from dataclasses import replace

from ..spec.problem import Form, Sizes
from ..spec.visibility import as_one_mask
from .route import BLOCKS, MASKS, Route, Signature, needs_explicit_mask

_MULTIHEAD = BLOCKS | MASKS | {"causal", "weights"}
# Rotation and the past are the same module as on the other routes, and are tested there.
_BY_HAND = _MULTIHEAD | {"window", "scale", "softcap", "cache:static", "sinks", "performer"}


def _as_written(form: Form, sizes: Sizes) -> Form | None:
    if sizes.heads != sizes.kv_heads or len(form.mask_axes) in (1, 2, 3):
        return None
    if form.block and (form.mask_axes != "B11S" or form.causal):
        return None
    return as_one_mask(form) if needs_explicit_mask(form) else form


def _as_multihead(form: Form, sizes: Sizes) -> Form | None:
    if not form.block:
        return None
    return form if form.mask_axes in ("", "B11S") else replace(form, mask_axes="BHLS")


def _by_hand(signature: Signature) -> bytes:
    from .modules import Layer, by_hand
    from .tracing import with_dynamo

    return with_dynamo(Layer(signature, by_hand), signature)


def _multihead(signature: Signature) -> bytes:
    from .modules import Multihead
    from .tracing import with_dynamo

    return with_dynamo(Multihead(signature), signature)


def _multihead_torchscript(signature: Signature) -> bytes:
    from .modules import Multihead
    from .tracing import with_torchscript

    return with_torchscript(Multihead(signature), signature)


ROUTES = (
    Route("manual", _BY_HAND, _as_written, _by_hand),
    Route("manual+mha", _MULTIHEAD, _as_multihead, _multihead),
    # Its graphs hold the example's length, so at other lengths a mask would never be reached.
    Route("manual+mha-torchscript", BLOCKS | {"weights"}, _as_multihead, _multihead_torchscript),
)
