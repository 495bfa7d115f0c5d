"""Where a change that should have stayed put first reaches a token that is judged."""

import math
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ...spec.dtypes import Array
from .causes import Finding
from .graph import label
from .observe import Gap, judged
from .oracle import Oracle, magnitude
from .ports import Side
from .samples import Sample
from .sites import Site, name_of, origins, reaching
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
        kept = [~np.hstack(list(other.changed.values())).any(1)]
    else:
        other, tokens = within, judged(first, within)
        sides = list(other.changed)
        kept = [tokens[side][gap.row] for side in sides]
        kept += [tokens["main"][gap.row, first.past :]] * ("main" in sides)
    place = _first_moved(oracle, trial, other, kept)
    where = "an output" if place is None else _name(oracle, place)
    if across:
        return Finding("batch-mixing", where)
    if not isinstance(place, Site):
        pooled = any(p.name == gap.output and p.role == "pooled" for p in oracle.signature.outputs)
        at_an_end = not all(real[:, [0, -1]].all() for real in first.real.values())
        if pooled and at_an_end and (place is None or place.op_type in _SELECTING):
            return None
        return Finding("causal-leak" if trial.kind == "future" else "padding-leak", where)
    anatomy = anatomies(oracle.model, oracle.signature, first)[place]
    if trial.kind == "future":
        return Finding("causal-leak" if anatomy.causal else "causal-mask-missing", where)
    sides = [side for side in sides if anatomy.keys in (None, first.real[side].shape[1])] or sides
    if not any(_told(oracle, place, side) for side in sides):
        return Finding("mask-missing", where)
    if anatomy.lengths:
        return Finding("mask-as-length", where)
    real = first.real[sides[0]]
    if (marked := _columns(anatomy.marked, real)) is None:
        return Finding("mask-ineffective", where)
    if np.array_equal(marked, real):
        return Finding("mask-inverted", where)
    if np.array_equal(marked, ~real):
        weak = not np.array_equal(anatomy.hidden, anatomy.marked)
        return Finding("mask-too-weak" if weak else "mask-ineffective", where)
    by_length = np.array_equal(marked, np.sort(~real, axis=1))
    return Finding("mask-as-length" if by_length else "mask-ineffective", where)


def _name(oracle: Oracle, place: Site | ir.Node) -> str:
    return name_of(place, oracle.model.sites) if isinstance(place, Site) else label(place)


def _moves(oracle: Oracle, trial: Trial, other: Sample, output: str) -> bool:
    bound = oracle.strict_bounds(trial)[output]
    return any(gap.output == output and gap.size > bound for gap in oracle.compare(trial, other))


def _told(oracle: Oracle, site: Site, side: Side) -> bool:
    reached = reaching(origins(oracle.model.model.graph, oracle.model.sites), site.masks)
    return any(port.name in reached for port in oracle.signature.padders(side))


def _columns(marked: Array, real: Array) -> Array | None:
    """For each row of the batch, the keys that are marked for every query."""
    batch, keys = real.shape
    if marked.shape[-1:] != (keys,) or marked.size % (batch * keys):
        return None
    return np.array(marked.reshape(batch, -1, keys).all(1))


def _first_moved(
    oracle: Oracle, trial: Trial, other: Sample, kept: list[Array]
) -> Site | ir.Node | None:
    """The first site that moves from sound queries, or the first node outside of a site."""
    model = oracle.model
    ending = {site.path[-1]: site for site in model.sites}
    inside = {value for site in model.sites for node in site.path[:-1] for value in node.outputs}
    least = 0.05 if model.quantized and not oracle.twins(trial) else 2e-6
    moved: dict[ir.Value, ir.Node] = {}
    runs = map(model.stepper.steps, oracle.pair(trial, other))
    for a, b in zip(*runs, strict=False):
        node, site = a.node, ending.get(a.node)
        if not site and any(value in inside for value in (*node.inputs, *node.outputs)):
            inside.update(node.outputs)
            continue
        x, y = a.outputs[0], b.outputs[0]
        if not isinstance(x, np.ndarray) or x.dtype.kind != "f" or x.shape != np.shape(y):
            continue
        with np.errstate(all="ignore"):
            changed = np.abs(x - y) > least * magnitude(x)
        if changed.any() and not any(_spares(changed, keep) for keep in kept):
            if site and site.query not in moved:
                return site
            moved[node.outputs[0]] = node
            if site:
                break
        elif site:
            moved.clear()  # Whatever looked wrong before a sound site was a layout, not a leak.
    return next(iter(moved.values()), None)


def _spares(changed: Array, kept: Array) -> bool:
    """Whether some axis, perhaps merged with others, is changed everywhere but at the kept places."""
    for axis, size in enumerate(changed.shape):
        merged = 0 if size % len(kept) else size // len(kept)
        for after in (n for n in range(1, merged + 1) if merged % n == 0):
            view = changed.reshape(-1, len(kept), after * math.prod(changed.shape[axis + 1 :]))
            if all(view[:, index].any() != keep for index, keep in enumerate(kept)):
                return True
    return False
