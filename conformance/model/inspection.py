"""Faults that are read from the sites themselves, where no comparison of outputs can show them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ...spec.dtypes import Array
from .anatomy import Anatomy
from .causes import Finding
from .graph import constant, inputs, label, operand
from .ports import CONTENTS, MASKS, Side, Signature
from .sites import Site
from .subject import Subject

Anatomies = dict[Site, Anatomy]
_SAME_SCALE = 0.02
"""Wide enough for a scale whose root is stored in bfloat16."""
_MODEST_FILL = -1e5
"""Scores can outgrow a fill above this."""


def inspect(model: Subject, signature: Signature, usual: Anatomies) -> Iterator[Finding]:
    """The first fault of each kind. `usual` is from an evaluation of the usual sample."""
    searches = (
        (Finding("softmax-axis", model.name(s)) for s, found in usual.items() if found.wrong_axis),
        _active_dropouts(model),
        _odd_scales(model, usual),
        _causal_faults(model, signature, usual),
        _unmasked(model, signature, usual),
    )
    return (finding for search in searches if (finding := next(search, None)))


def dropped_inputs(model: Subject, original: Subject) -> list[Finding]:
    ours, theirs = ({value.name for value in inputs(m.model.graph)} for m in (model, original))
    dropped = sorted(map(repr, theirs - ours))
    return [Finding("input-dropped", ", ".join(dropped[:3]))] * bool(dropped)


def _active_dropouts(model: Subject) -> Iterator[Finding]:
    for node in (node for node in model.model.graph.all_nodes() if node.op_type == "Dropout"):
        rate, training = (constant(operand(node, index)) for index in (1, 2))
        if training is not None and training.numpy() and (rate is None or rate.numpy()):
            yield Finding("dropout-active", label(node))


def _odd_scales(model: Subject, usual: Anatomies) -> Iterator[Finding]:
    """A scale has no right value of its own, but layers that are otherwise alike share one."""
    groups = defaultdict(list)
    for site, found in usual.items():
        steps = tuple(node.op_type for node in site.path if node.op_type not in ("Mul", "Div"))
        shape = (found.heads, found.head_size, found.queries, found.keys)
        groups[steps, shape, model.sources(site.query), model.sources(site.key)].append(site)
    for sites in groups.values():
        scales = [usual[site].scale for site in sites]
        if all(_same(scale * depth, scales[0]) for depth, scale in enumerate(scales, 1)):
            continue  # GPT-2 can divide by the layer's number.
        shared = usual[sites[0]].head_size ** -0.5
        if 2 * sum(_same(scale, shared) for scale in scales) < len(sites):
            shared, count = Counter(scales).most_common(1)[0]
            if count < max(2, len(sites) - 1):
                continue
        for site, scale in zip(sites, scales, strict=True):
            if not _same(scale, shared):
                detail = f"its scale is {scale:.4g}, and theirs is {shared:.4g}"
                yield Finding("scale-differs", model.name(site), detail)


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=_SAME_SCALE)


def _causal_faults(model: Subject, signature: Signature, usual: Anatomies) -> Iterator[Finding]:
    if not signature.causal or "capacity" in signature.fixed:
        return
    queries, past = signature.sizes["query"], signature.sizes["past"]
    tokens = {p.name for p in signature.having(*CONTENTS, side="main") if "query" in p.axes}
    # Where there is an output for each token, the trials show whether the future moves it.
    shown = any(port.role == "tokens" and port.side == "main" for port in signature.outputs)
    for site, found in usual.items():
        if not all(tokens & model.sources(part) for part in (site.query, site.key)):
            continue
        if found.queries != queries or found.keys not in (None, queries + past):
            continue
        if found.hides_own_key:
            yield Finding("cache-alignment" if past else "causal-too-strict", model.name(site))
        elif queries > 1 and not shown and (found.shows_next_key or not found.causal):
            yield Finding(causal_cause(found), model.name(site))


def causal_cause(anatomy: Anatomy) -> str:
    """Why tokens see their future at a site."""
    if anatomy.wrong_axis:
        return "softmax-axis"
    if anatomy.hides_own_key and anatomy.queries == anatomy.keys:
        return "causal-too-strict"  # The first query sees nothing, so it averages every key.
    return "causal-leak" if anatomy.causal else "causal-mask-missing"


def _unmasked(model: Subject, signature: Signature, usual: Anatomies) -> Iterator[Finding]:
    """Sites that the padding mask leaves out, though it reaches others over the same keys.

    No trial shows this where the padding is zeroed first, is a pad id, or lies in audio samples.
    """
    contents = {port.name for port in signature.having(*CONTENTS)}
    masks = [p for p in signature.having(*MASKS, "lengths") if "batch" in p.axes or not p.square]
    names = {port.name for port in signature.inputs if port in masks or port.pad_id is not None}
    told = {site for site in model.sites if names & model.sources(*site.masks)}
    # Whisper takes a mask over its audio and rightly never reads it.
    read = {value.name for value in inputs(model.model.graph) if value.uses()}
    lost = not told and "attention_mask" in names & read and not signature.tokens("main")
    groups = defaultdict(list)
    for site, found in usual.items():
        if not found.causal:
            groups[model.sources(site.key) & contents, found.keys].append(site)
    for sites in groups.values():
        if lost or told.intersection(sites):
            yield from (Finding("mask-missing", model.name(s)) for s in sites if s not in told)


def padding_cause(
    model: Subject,
    signature: Signature,
    site: Site,
    anatomy: Anatomy,
    real: dict[Side, Array],
    leaking: bool = False,
) -> str | None:
    """What is wrong with the way that a site hides the padding of these sides, if it shows.

    `leaking` says that padded content is known to get through this site.
    """
    sides = [side for side in real if anatomy.keys in (None, real[side].shape[1])] or list(real)
    padders = {port.name for side in sides for port in signature.padders(side)}
    if anatomy.wrong_axis:
        return "softmax-axis"
    # DeBERTa's position scores come from tokens that the mask has zeroed, and hide nothing.
    contents = {port.name for port in signature.having(*CONTENTS)} - padders
    hides = anatomy.lengths or anatomy.marked.any()
    masks = (mask for mask in site.masks if hides or not contents & model.sources(mask))
    if not padders & model.sources(*masks):
        return "mask-missing"
    if anatomy.lengths:
        return "mask-as-length"
    shown, weak = real[sides[0]], not np.array_equal(anatomy.hidden, anatomy.marked)
    marked = _columns(anatomy.marked, shown)
    if marked is None or np.array_equal(marked, ~shown):
        outgrown = leaking and marked is not None and (anatomy.fill or -math.inf) > _MODEST_FILL
        return "mask-too-weak" if weak or outgrown else None
    if np.array_equal(marked, shown):
        return "mask-inverted"
    by_length = np.array_equal(marked, np.sort(~shown, axis=1))
    return "mask-as-length" if by_length else "mask-ineffective"


def _columns(marked: Array, real: Array) -> Array | None:
    """For each row of the batch, the keys that are marked for every query."""
    batch, keys = real.shape
    if marked.shape[-1:] != (keys,) or marked.size % (batch * keys):
        return None
    return np.array(marked.reshape(batch, -1, keys).all(1))
