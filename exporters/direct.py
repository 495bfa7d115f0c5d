"""No export at all: a call of a function with the signature of scaled_dot_product_attention."""

import json
from dataclasses import replace

from ..spec.problem import Form, Sizes
from ..spec.visibility import as_one_mask
from .route import Route, Signature, needs_explicit_mask


def _as_call(form: Form, sizes: Sizes) -> Form | None:
    # PyTorch refuses a mask with one axis.
    if form.block or form.rope or form.softcap or form.weights or len(form.mask_axes) == 1:
        return None
    return replace(as_one_mask(form) if needs_explicit_mask(form) else form, cache="")


def _keywords(signature: Signature) -> bytes:
    """Only arguments that differ from their defaults are passed, as a caller would."""
    form, sizes = signature.form, signature.example
    flags = {"is_causal": form.causal, "enable_gqa": sizes.heads != sizes.kv_heads}
    keywords: dict[str, object] = {name: True for name, on in flags.items() if on}
    if form.scale is not None:
        keywords["scale"] = form.scale
    return json.dumps({**keywords, "packed": form.packed, "grad": form.grad}).encode()


ROUTES = (Route("direct", _as_call, _keywords, is_onnx=False),)
