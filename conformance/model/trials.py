"""The checks that a model's inputs allow, each a few samples that must give the same outputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .ports import Side, Signature
from .samples import Sample, own_sample, padding, unpadded

Kind = Literal["run", "padding", "future", "batch", "shorter", "alone", "cache", "baseline"]
LONG = 67
"""Past the first tile of the usual kernels, and not a multiple of one."""


@dataclass(frozen=True, eq=False)
class Trial:
    scenario: str
    name: str
    kind: Kind
    first: Sample
    others: tuple[Sample, ...] = ()
    """Each is compared with the first. In a `cache` trial each passes its cache to the next."""
    optional: bool = False
    """Whether a graph may rightly be unable to run it."""


def pooled_roles(signature: Signature, kind: Kind) -> set[str]:
    """The outputs with no axis of tokens that must stay put in a trial of this kind."""
    if kind == "shorter":  # A decoder may rightly pool its last position, padded or not.
        return set() if signature.causal else {"pooled"}
    return set() if kind == "future" else {"pooled", "unaligned"}


def plan_trials(signature: Signature) -> list[Trial]:
    usual = unpadded(signature)
    padded = [trial for side in usual.real for trial in _padding(signature, usual, side)]
    cached = list(_cache(signature, usual))
    trials = [
        Trial("unpadded", "usual", "run", usual),
        *padded,
        *_causal(signature, usual, "usual"),
        *cached,
        *_batch(signature, usual),
        *_dynamic(signature),
        *_long(signature),
    ]
    compared = {"unpadded": usual}
    compared |= {f"{t.scenario} {t.name}": t.first for t in padded + cached if t.kind == "padding"}
    if own := own_sample(signature):
        trials += [_hiding(signature, "your inputs", "own", own), *_causal(signature, own, "own")]
        compared["your inputs"] = own
    return trials + [Trial("agreement", name, "baseline", s) for name, s in compared.items()]


def _hiding(signature: Signature, scenario: str, name: str, sample: Sample) -> Trial:
    """Other contents in the padding. Where the pad id is the mask, there can be no other."""
    hidden = {
        side: ~real
        for side, real in sample.real.items()
        if not real.all() and all(port.role != "ids" for port in signature.padders(side))
    }
    if not hidden:
        return Trial(scenario, name, "run", sample)
    return Trial(scenario, name, "padding", sample, (replace(sample, changed=hidden),))


def _styles(signature: Signature, side: Side, length: int) -> list[str]:
    ports = signature.padders(side)
    if not ports or length < 2:
        return []
    by_length = any(port.role in ("lengths", "ids") for port in ports)
    possible = ["right", "left", "holes"][: 1 if by_length else 2 + (length > 2)]
    return [style for style in possible if style in signature.paddings]


def _by_row(signature: Signature, side: Side) -> bool:
    return all("batch" in port.axes for port in signature.padders(side))


def _pad(signature: Signature, sample: Sample, side: Side, style: str) -> Sample:
    batch, length = sample.real[side].shape
    real = padding(style, batch, length)
    return sample.padded(side, real if _by_row(signature, side) else real[[0] * batch])


def _pad_all(signature: Signature, sample: Sample, *preferred: str) -> Sample:
    """Each side in the first of these styles that it can take."""
    for side, real in sample.real.items():
        possible = _styles(signature, side, real.shape[1])
        if style := next((style for style in preferred if style in possible), None):
            sample = _pad(signature, sample, side, style)
    return sample


def _padding(signature: Signature, usual: Sample, side: Side) -> Iterator[Trial]:
    batch, length = usual.real[side].shape
    name = "self" if side == "main" else "cross"
    for style in _styles(signature, side, length):
        scenario = "holed padding" if style == "holes" else f"{style} padding"
        sample = _pad(signature, usual, side, style)
        yield _hiding(signature, scenario, name, sample)
        real, stop = sample.real[side], int(sample.real[side][0].sum())
        axis = "query" if side == "main" else "memory"
        roles = {port.role for port in signature.outputs} & pooled_roles(signature, "shorter")
        comparable = roles or any(port.role == "tokens" for port in signature.outputs)
        if style == "right" and comparable and signature.varies(axis) and stop > usual.past:
            cut = np.broadcast_to(real[:, stop:].any(1, keepdims=True), (batch, stop))
            short = replace(sample.padded(side, real[:, :stop]), changed={side: cut})
            yield Trial(scenario, f"{name} removed", "shorter", sample, (short,), optional=True)
    if signature.padders(side) and "empty" in signature.paddings:
        real = usual.real[side].copy()
        real[batch // 2 if _by_row(signature, side) else slice(None)] = False
        yield _hiding(signature, "all-padding row", name, usual.padded(side, real))


def _causal(signature: Signature, sample: Sample, name: str) -> Iterator[Trial]:
    batch, length = sample.real["main"].shape
    queries = length - sample.past
    if queries < 2 or not (signature.causal or any(port.square for port in signature.inputs)):
        return
    if sample.own and not signature.causal:
        return
    first = replace(sample, triangular=True) if not sample.triangular else sample
    at = np.broadcast_to(np.arange(length) - sample.past, (batch, length))
    cuts = sorted({1, queries // 2, queries - 1})
    others = tuple(replace(first, changed={"main": at >= cut}) for cut in cuts)
    yield Trial("causal", name, "future", first, others)


def _cache(signature: Signature, usual: Sample) -> Iterator[Trial]:
    caches, length = signature.having("cache", side="main"), usual.sizes["keys"]
    if not signature.varies("past"):
        return
    if usual.past:
        yield Trial("cached decoding", "empty cache", "run", unpadded(signature, past=0), (), True)
    if not signature.varies("query") or length - usual.past < 3:
        return
    middle = (usual.past + length) // 2
    filled = usual.part(middle, length)
    yield _hiding(signature, "cached decoding", "padded cache", _pad_all(signature, filled, "left"))
    yield from _causal(signature, filled, "filled cache")
    if all(port.present for port in caches):
        yield _stepwise("one query", usual, length - 2, length - 1)
        yield _stepwise("several queries", usual, middle)
        if (left := _pad_all(signature, usual, "left")) is not usual:
            yield _stepwise("left padding", left, length - 2, length - 1)


def _stepwise(name: str, whole: Sample, *cuts: int) -> Trial:
    edges = (whole.past, *cuts, whole.sizes["keys"])
    parts = tuple(map(whole.part, edges[:-1], edges[1:]))
    return Trial("cached decoding", name, "cache", whole, parts)


def _batch(signature: Signature, usual: Sample) -> Iterator[Trial]:
    batch = usual.sizes["batch"]
    if batch == 1:
        return
    others = []
    # The neighbours get other contents, and then other padding as well.
    for row, neighbours in ((0, usual), (batch - 1, _pad_all(signature, usual, "right"))):
        kept = np.arange(batch)[:, None] == row
        real = {s: r | kept | (not _by_row(signature, s)) for s, r in neighbours.real.items()}
        changed = {side: np.broadcast_to(~kept, r.shape) for side, r in real.items()}
        others.append(replace(usual, real=real, changed=changed))
    yield Trial("batch", "other rows", "batch", usual, tuple(others))
    if signature.varies("batch"):
        yield Trial("batch", "alone", "alone", usual, (unpadded(signature, batch=1),))


def _dynamic(signature: Signature) -> Iterator[Trial]:
    # Smaller where there is room, since a position table may rightly end at the usual length.
    other = {
        axis: size - 1 if size > 2 else size + 2
        for axis, size in signature.sizes.items()
        if axis in ("batch", "query", "memory") and signature.varies(axis)
    }
    if signature.sizes["batch"] == 2 and "batch" in other:
        other["batch"] = 1 if signature.heavy else 3
    lengths = {axis: size for axis, size in other.items() if axis != "batch"}
    changes = {"batch": {"batch": other["batch"]}} if "batch" in other else {}
    changes |= {"length": lengths} if lengths else {}
    if signature.varies("past") and signature.sizes["past"]:
        changes["cache length"] = {"past": signature.sizes["past"] - 1}
    for name, sizes in changes.items():
        yield Trial("dynamic axes", name, "run", unpadded(signature, **sizes))
    if "query" in lengths:
        # A model of features may need a few frames; one of tokens should take a single one.
        optional = not signature.having("ids", side="main")
        single = unpadded(signature, **dict.fromkeys(lengths, 1))
        yield Trial("dynamic axes", "one query", "run", single, optional=optional)


def _long(signature: Signature) -> Iterator[Trial]:
    sizes = {axis: LONG for axis in ("query", "memory") if signature.varies(axis)}
    if not sizes or signature.fixed.get("capacity", LONG) < LONG:
        return
    batch = 1 if signature.varies("batch") and signature.sizes["batch"] > 2 else None
    sample = unpadded(signature, batch=batch or signature.sizes["batch"], **sizes)
    trials = [
        _hiding(signature, "", "padding", _pad_all(signature, sample, "holes", "right")),
        *_causal(signature, sample, "causal"),
    ]
    caches = signature.having("cache", side="main")
    if signature.varies("past") and "query" in sizes and all(port.present for port in caches):
        trials.append(_stepwise("cache", sample, sample.sizes["keys"] - 3))
    for trial in trials:
        yield replace(trial, scenario="long sequence", optional=True)
