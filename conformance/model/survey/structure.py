"""Faults that are read from the sites themselves, where no comparison of outputs can show them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from ..evaluate.anatomy import Anatomies
from ..findings import causes
from ..findings.finding import Finding
from ..graph.network import Network
from ..interface import names
from ..interface.signature import CONTENTS, MASKS, Signature
from .causality import causal_cause

_SAME_SCALE = 0.02
"""Wide enough for a scale whose root is stored in bfloat16."""


def structural_faults(network: Network, signature: Signature, usual: Anatomies) -> list[Finding]:
    """The first of each kind. `usual` is from an evaluation of the usual sample."""
    wrong_axes = (site for site, anatomy in usual.items() if anatomy.geometry.wrong_axis)
    searches = (
        (Finding(causes.SOFTMAX_AXIS, network.name(site)) for site in wrong_axes),
        (Finding(causes.DROPOUT_ACTIVE, node) for node in network.active_dropouts()),
        _odd_scales(network, usual),
        _causal_faults(network, signature, usual),
        _unmasked(network, signature, usual),
    )
    return [finding for search in searches if (finding := next(search, None))]


def _odd_scales(network: Network, usual: Anatomies) -> Iterator[Finding]:
    """A scale has no right value of its own, but layers that are otherwise alike share one."""
    alike = defaultdict(list)
    for site, anatomy in usual.items():
        found = anatomy.geometry
        steps = tuple(node.op_type for node in site.nodes if node.op_type not in ("Mul", "Div"))
        shape = (found.heads, found.head_size, found.queries, found.keys)
        alike[steps, shape, network.sources(site.query), network.sources(site.key)].append(site)
    for sites in alike.values():
        scales = [usual[site].geometry.scale for site in sites]
        shared = _shared_scale(scales, usual[sites[0]].geometry.head_size)
        for site, scale in zip(sites, scales, strict=True):
            if shared is not None and not _same(scale, shared):
                detail = f"its scale is {scale:.4g}, and theirs is {shared:.4g}"
                yield Finding(causes.SCALE_DIFFERS, network.name(site), detail)


def _shared_scale(scales: list[float], head_size: int) -> float | None:
    """The usual one if half of the layers have it, or any that all but one have."""
    if all(_same(scale * depth, scales[0]) for depth, scale in enumerate(scales, 1)):
        return None  # GPT-2 can divide by the layer's number.
    usual = 1 / math.sqrt(head_size)
    if 2 * sum(_same(scale, usual) for scale in scales) >= len(scales):
        return usual
    commonest, count = Counter(scales).most_common(1)[0]
    return commonest if count >= max(2, len(scales) - 1) else None


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_SAME_SCALE)


def _causal_faults(network: Network, signature: Signature, usual: Anatomies) -> Iterator[Finding]:
    if not signature.causal or signature.capacity:
        return
    queries, past = signature.sizes["query"], signature.sizes["past"]
    tokens = {p.name for p in signature.having(*CONTENTS, side="main") if "query" in p.axes}
    # Where there is an output for each token, the trials show whether the future moves it.
    trials_can_tell = queries == 1 or signature.has_token_output
    for site, anatomy in usual.items():
        geometry = anatomy.geometry
        is_self_attention = all(tokens & network.sources(v) for v in (site.query, site.key))
        has_the_tokens = geometry.queries == queries and geometry.keys in (None, queries + past)
        if not is_self_attention or not has_the_tokens:
            continue
        if anatomy.hides_own_key:
            cause = causes.CACHE_ALIGNMENT if past else causes.CAUSAL_TOO_STRICT
            yield Finding(cause, network.name(site))
        elif not trials_can_tell and (anatomy.shows_next_key or not anatomy.is_causal):
            yield Finding(causal_cause(anatomy), network.name(site))


def _unmasked(network: Network, signature: Signature, usual: Anatomies) -> Iterator[Finding]:
    """Sites that the padding mask leaves out, though it reaches others over the same keys.

    No trial shows this where the padding is zeroed first, is a pad id, or lies in audio samples.
    """
    contents = {port.name for port in signature.having(*CONTENTS)}
    masks = {port.name for port in signature.having(*MASKS, "lengths") if port.can_mark_padding}
    masks |= {port.name for port in signature.inputs if port.pad_id is not None}
    told = {site for site in network.sites if masks & network.sources(*site.masks)}
    # Whisper takes a mask over its audio and rightly never reads it.
    main_mask = names.MASK_THAT_MUST_BE_USED
    is_read = main_mask in masks and bool(network.inputs[main_mask].uses())
    is_lost_everywhere = is_read and not told and not signature.has_tokens("main")
    over_the_same_keys = defaultdict(list)
    for site, anatomy in usual.items():
        if not anatomy.is_causal:
            keys = network.sources(site.key) & contents, anatomy.geometry.keys
            over_the_same_keys[keys].append(site)
    for sites in over_the_same_keys.values():
        if is_lost_everywhere or told.intersection(sites):
            left_out = (site for site in sites if site not in told)
            yield from (Finding(causes.MASK_MISSING, network.name(site)) for site in left_out)
