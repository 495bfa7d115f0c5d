"""No export at all: a call of a function with the signature of scaled_dot_product_attention."""

from dataclasses import replace

from ..spec.artefacts import Artefact, Call, Keyword
from ..spec.problem import Form, Sizes
from ..spec.visibility import as_one_mask
from .route import SDPA_ALONE, Route, Signature, needs_explicit_mask


def _as_call(form: Form, sizes: Sizes) -> Form | None:
    if len(form.mask_axes) == 1:  # PyTorch refuses a mask with one axis.
        return None
    return replace(as_one_mask(form) if needs_explicit_mask(form) else form, cache="")


def _call(signature: Signature) -> Call:
    """Only arguments that differ from their defaults are passed, as a caller would."""
    form, sizes = signature.form, signature.example
    flags = {"is_causal": form.causal, "enable_gqa": sizes.heads != sizes.kv_heads}
    keywords: dict[str, Keyword] = {name: True for name, on in flags.items() if on}
    if form.scale is not None:
        keywords["scale"] = form.scale
    if form.softcap:
        keywords["softcap"] = form.softcap
    layouts = tuple((name, "packed") for name in "qkv") if form.packed else ()
    return Call(tuple(keywords.items()), layouts, gradients_of(form), wants_lse=form.lse)


def gradients_of(form: Form) -> tuple[str, ...]:
    return tuple(out.name[1:] for out in form.outputs.values() if out.source == "backward")


ROUTES = (
    Route(
        "direct",
        SDPA_ALONE | {"grad", "bias_grad", "softcap", "sinks", "lse"},
        _as_call,
        _call,
        gives=Artefact.CALL,
        is_swept=True,
    ),
)
