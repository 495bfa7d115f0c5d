"""Where a change that should have stayed put first reaches a token that is judged."""

import math
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ...spec.dtypes import Array
from .causes import Finding
from .divergence import passes
from .graph import label
from .inspection import causal_cause, padding_cause
from .observe import Gap, judged
from .oracle import Oracle, magnitude
from .samples import Sample, unpadded
from .sites import Site
from .survey import anatomies
from .trials import Trial

_SELECTING = ("Gather", "GatherElements", "GatherND", "Slice")


def find_leak(oracle: Oracle, trial: Trial, gap: Gap) -> Finding | None:
    """None if the output rightly reads a padded token, as a pooler of the first or last does."""
    first, other = trial.first, gap.sample
    own_row = np.arange(first.sizes["batch"])[:, None] == gap.row
    within = replace(other, changed={side: at & own_row for side, at in other.changed.items()})
    across = trial.kind == "batch" or not _moves(oracle, trial, within, gap.output)
    if across:
        other = replace(other, changed={side: at & ~own_row for side, at in other.changed.items()})
        kept = [np.array(~np.hstack(list(other.changed.values())).any(1))]
    else:
        other, tokens = within, judged(first, within)
        sides = list(other.changed)
        kept = [tokens[side][gap.row] for side in sides]
        kept += [tokens["main"][gap.row, first.past :]] * ("main" in sides)
    model, found = oracle.model, anatomies(oracle.model, oracle.signature, first)
    lengths = {real.shape[1] for real in first.real.values()} | {None}
    if across or any(anatomy.keys in lengths for anatomy in found.values()):
        place = _first_moved(oracle, trial, other, kept)
    else:
        place = _first_site_moved(oracle, trial, other)
    where = model.name(place) if isinstance(place, Site) else label(place) if place else "an output"
    if across:
        return Finding("batch-mixing", where)
    if not isinstance(place, Site):
        pooled = any(p.name == gap.output and p.role != "tokens" for p in oracle.signature.outputs)
        at_an_end = not all(real[:, [0, -1]].all() for real in first.real.values())
        if pooled and at_an_end and (place is None or place.op_type in _SELECTING):
            return None
        return Finding("causal-leak" if trial.kind == "future" else "padding-leak", where)
    if trial.kind == "future":
        return Finding(causal_cause(found[place]), where)
    real = {side: first.real[side] for side in sides}
    cause = padding_cause(model, oracle.signature, place, found[place], real, leaking=True)
    if cause in (None, "mask-too-weak", "mask-ineffective") and oracle.signature.causal:
        # A first token that cannot see itself sees nothing, so it averages the padding too.
        usual = anatomies(model, oracle.signature, unpadded(oracle.signature)).get(place)
        if usual and causal_cause(usual) == "causal-too-strict":
            cause = "causal-too-strict"
    return Finding(cause or "mask-ineffective", where)


def _moves(oracle: Oracle, trial: Trial, other: Sample, output: str) -> bool:
    bound = oracle.strict_bounds(trial)[output]
    return any(gap.output == output and gap.size > bound for gap in oracle.compare(trial, other))


def _first_site_moved(oracle: Oracle, trial: Trial, other: Sample) -> Site | None:
    """The first site that answers an unchanged query differently.

    It needs no axis of the input's tokens, which a class token or a stride takes away.
    """
    first, second = (passes(oracle, tensors) for tensors in oracle.pair(trial, other))
    for a, b in zip(first, second, strict=False):
        same = ~_changed(oracle, trial, a.query, b.query).any(-1)
        moved = _changed(oracle, trial, a.output, b.output).any(-1)
        if same.size == moved.size and (same.ravel() & moved.ravel()).any():
            return a.site
    return None


def _changed(oracle: Oracle, trial: Trial, a: Array, b: Array) -> Array:
    least = 0.05 if oracle.model.quantized and not oracle.twins(trial) else 2e-6
    with np.errstate(all="ignore"):
        return np.array(np.abs(a - b) > least * magnitude(a))


def _first_moved(
    oracle: Oracle, trial: Trial, other: Sample, kept: list[Array]
) -> Site | ir.Node | None:
    """The first site that moves from sound queries, or the first node outside of a site."""
    model = oracle.model
    ending = {site.path[-1]: site for site in model.sites}
    inside = {value for site in model.sites for node in site.path[:-1] for value in node.outputs}
    moved: dict[ir.Value, ir.Node] = {}
    asked, queries = {site.query for site in model.sites}, dict[ir.Value | None, Array]()
    runs = map(model.stepper.steps, oracle.pair(trial, other))
    for a, b in zip(*runs, strict=False):
        node, site = a.node, ending.get(a.node)
        for value, x, y in zip(node.inputs, a.inputs, b.inputs, strict=True):
            if value in asked and x.shape == y.shape:
                queries[value] = np.asarray(_changed(oracle, trial, x, y).any(-1))
        if not site and any(value in inside for value in (*node.inputs, *node.outputs)):
            inside.update(node.outputs)
            continue
        x, y = a.outputs[0], b.outputs[0]
        if not isinstance(x, np.ndarray) or x.dtype.kind != "f" or x.shape != np.shape(y):
            continue
        changed = _changed(oracle, trial, x, y)
        sound = not changed.any() or any(_spares(changed, keep) for keep in kept)
        if not sound and site and site.query not in moved and site.query in queries:
            # In a window many padded queries see no key, so too few rows change to show the axis.
            rows, own = changed.any(-1), queries[site.query]
            sound = rows.shape == own.shape and not (rows & ~own).any()
        if not sound:
            if site and site.query not in moved:
                return site
            moved[node.outputs[0]] = node
            if site:
                break
        elif site:
            moved.clear()  # Whatever looked wrong before a sound site was a layout, not a leak.
    return next(iter(moved.values()), None)


def _spares(changed: Array, kept: Array) -> bool:
    """Whether some axis, perhaps merged with others, is changed only away from the kept places.

    Most of the others must be changed, or any quiet axis of that size would do. Not all need be:
    a padded token that sees a single key gets the same from it whatever its own content.
    """
    for axis, size in enumerate(changed.shape):
        merged = 0 if size % len(kept) else size // len(kept)
        for after in (n for n in range(1, merged + 1) if merged % n == 0):
            view = changed.reshape(-1, len(kept), after * math.prod(changed.shape[axis + 1 :]))
            moved = np.any(view, axis=(0, 2))
            if not moved[kept].any() and 2 * moved.sum() > (~kept).sum():
                return True
    return False
