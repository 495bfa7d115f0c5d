"""Whether a model is a decoder, and what is wrong with a site that lets tokens see their future."""

from ..evaluate.anatomy import Anatomies, Anatomy
from ..findings import causes
from ..findings.causes import Cause
from ..graph.network import Network
from ..interface import names
from ..interface.claims import Claims
from ..interface.signature import Input, Signature


def causal_evidence(
    network: Network, signature: Signature, usual: Anatomies, claims: Claims
) -> str:
    """The strongest sign that it is a decoder, or an empty string."""
    tokens = [p for p in signature.having("ids", "features", side="main") if "query" in p.axes]
    if not tokens:
        return ""
    if signature.has_axis("past"):
        return "it has a cache"
    for site, anatomy in usual.items():
        if anatomy.is_causal:
            return f"{network.name(site)}, has a causal mask"
    if claims.is_causal:
        return "its config says so"
    for port in signature.inputs:
        if names.DECODER_INPUT.found_in(port.name):
            return f"it has an input named {port.name}"
    if not signature.having("ids", side="main"):
        return ""
    return _sign_of_a_language_model(network, signature, tokens)


def _sign_of_a_language_model(network: Network, signature: Signature, tokens: list[Input]) -> str:
    if any(map(names.RETURNED_CACHE.found_in, network.outputs)):
        return "it returns a cache"
    predicts = any(p.axes[-1:] == (t.vocabulary,) for p in signature.outputs for t in tokens)
    if predicts and signature.having("ids", "features", side="memory"):
        return "it attends to an encoder and predicts tokens"
    if found := names.DECODER_CLASS.found_in(network.source_classes()):
        return f"it was exported from a class named *{found}"
    if names.DECODER_PARTS.found_in(network.part_names()):
        return "its modules are named as a language model's"
    if predicts and names.DECODER_FILE.found_in(network.path.stem):
        return f"it predicts tokens and is named {network.path.name}"
    return ""


def causal_cause(anatomy: Anatomy) -> Cause:
    geometry = anatomy.geometry
    if geometry.wrong_axis:
        return causes.SOFTMAX_AXIS
    if anatomy.hides_own_key and geometry.queries == geometry.keys:
        return causes.CAUSAL_TOO_STRICT  # The first query sees nothing, so it averages every key.
    if anatomy.is_causal:
        return causes.CAUSAL_LEAK
    if not anatomy.has_a_diagonal:
        return causes.CAUSAL_MASK_MISSING
    return causes.CAUSAL_LEAK if geometry.queries == geometry.keys else causes.CACHE_ALIGNMENT
