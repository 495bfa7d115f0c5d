"""Where a change that should have stayed put first reaches a token that is judged."""

import math
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from ..graph.site import Site
from ..graph.walking import upstream
from ..interface.signature import Side
from ..scenarios.samples import Sample, shared_tokens
from ..scenarios.trial import Trial
from .anatomy import anatomies
from .gaps import Gap
from .oracle import Oracle
from .passages import passages
from .stepper import Step
from .values import magnitude

_LEAST_CHANGE = 2e-6
"""Of an array's size. Less may come from another order of summing."""
_LEAST_QUANTIZED_CHANGE = 0.05
"""Less may come from another scale of quantization."""


@dataclass(frozen=True)
class Leak:
    place: Site | ir.Node | None
    """None if nothing inside the graph was seen to move."""
    across_rows: bool
    sides: tuple[Side, ...]
    """Those whose change leaks."""


def trace_leak(oracle: Oracle, trial: Trial, gap: Gap) -> Leak:
    """For a trial whose samples have one shape. Only what leads to the gap's output counts."""
    first, changed = trial.first, gap.sample.changed
    own_row = np.arange(first.sizes["batch"])[:, None] == gap.row
    other = replace(gap.sample, changed={side: at & own_row for side, at in changed.items()})
    across_rows = trial.kind == "batch" or not _moves(oracle, trial, other, gap.output)
    if across_rows:
        other = replace(other, changed={side: at & ~own_row for side, at in changed.items()})
        kept = [np.array(~np.hstack(list(other.changed.values())).any(axis=1))]
    else:
        tokens = shared_tokens(first, other)
        kept = [tokens[side][gap.row] for side in changed]
        if "main" in changed:
            kept.append(tokens["main"][gap.row, first.past :])
    tracer = _Tracer(oracle, trial, other, gap.output)
    place: Site | ir.Node | None
    if across_rows or _sites_see_the_tokens(oracle, first):
        place = tracer.first_moved(kept)
    else:
        place = tracer.first_site_moved()
    return Leak(place, across_rows, tuple(changed))


def _moves(oracle: Oracle, trial: Trial, other: Sample, output: str) -> bool:
    gaps = [gap for gap in oracle.gaps_in_pair(trial, other) if gap.output == output]
    return oracle.strict_tolerance(trial).is_exceeded(gaps)


def _sites_see_the_tokens(oracle: Oracle, sample: Sample) -> bool:
    """A class token or a stride gives the sites another length than the input's."""
    lengths = {real.shape[1] for real in sample.real.values()} | {None}
    found = anatomies(oracle.stepper, oracle.signature, sample)
    return any(anatomy.geometry.keys in lengths for anatomy in found.values())


class _Tracer:
    """Two evaluations, side by side."""

    def __init__(self, oracle: Oracle, trial: Trial, other: Sample, output: str) -> None:
        self.stepper, self.network = oracle.stepper, oracle.network
        self.feeds = oracle.pair(trial, other)
        self.relevant = upstream(self.network.outputs[output])
        is_rescaled = self.network.is_quantized and not oracle.shares_a_batch(trial)
        self.least_change = _LEAST_QUANTIZED_CHANGE if is_rescaled else _LEAST_CHANGE
        self.queries = {site.query for site in self.network.sites}
        self.changed_queries: dict[ir.Value, Array] = {}
        self.inside_sites = {
            value for site in self.network.sites for n in site.nodes[:-1] for value in n.outputs
        }

    def first_site_moved(self) -> Site | None:
        """The first site that answers an unchanged query differently."""
        first, second = (passages(self.stepper, tensors) for tensors in self.feeds)
        for a, b in zip(first, second, strict=False):
            same_query = ~self._changed(a.query, b.query).any(axis=-1).ravel()
            other_output = self._changed(a.output, b.output).any(axis=-1).ravel()
            can_tell = a.site.last_node in self.relevant and same_query.size == other_output.size
            if can_tell and (same_query & other_output).any():
                return a.site
        return None

    def first_moved(self, kept: list[Array]) -> Site | ir.Node | None:
        """The first site that moves from sound queries, or the first node outside of a site.

        `kept` are the places along some axis that must not change. Any one of them will do.
        """
        moved: dict[ir.Value, ir.Node] = {}
        for a, b in zip(*map(self.stepper.steps, self.feeds), strict=False):
            changed = self._changed_output(a, b)
            if changed is None:
                continue
            site = self.network.site_ending_in.get(a.node)
            is_sound = not changed.any() or any(_spares(changed, places) for places in kept)
            if site is None:
                if not is_sound:
                    moved[a.node.outputs[0]] = a.node
            elif is_sound or (site.query not in moved and self._follows_queries(site, changed)):
                moved.clear()  # Whatever looked wrong before a sound site was a layout, not a leak.
            elif site.query in moved:
                break
            else:
                return site
        return next(iter(moved.values()), None)

    def _changed_output(self, a: Step, b: Step) -> Array | None:
        """Where a node's first output differs. None if that tells nothing."""
        node = a.node
        for value, x, y in zip(node.inputs, a.inputs, b.inputs, strict=False):
            if value in self.queries and x.shape == y.shape:
                self.changed_queries[value] = np.asarray(self._changed(x, y).any(axis=-1))
        is_inside = not self.inside_sites.isdisjoint((*node.inputs, *node.outputs))
        if is_inside and node not in self.network.site_ending_in:
            self.inside_sites.update(node.outputs)
            return None
        x, y = a.outputs[0], b.outputs[0]
        is_float = isinstance(x, np.ndarray) and x.dtype.kind == "f"
        if node not in self.relevant or not is_float or x.shape != np.shape(y):
            return None
        return self._changed(x, y)

    def _follows_queries(self, site: Site, changed: Array) -> bool:
        """In a window many padded queries see no key, so too few rows change to show the axis."""
        rows, queries = changed.any(axis=-1), self.changed_queries.get(site.query)
        return queries is not None and rows.shape == queries.shape and not (rows & ~queries).any()

    def _changed(self, a: Array, b: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.array(np.abs(a - b) > self.least_change * magnitude(a))


def _spares(changed: Array, kept: Array) -> bool:
    """Whether some axis, perhaps merged with others, is changed only away from the kept places.

    Most of the others must be changed, or any quiet axis of that size would do. Not all need be:
    a padded token that sees a single key gets the same from it whatever its own content.
    """
    for axis, size in enumerate(changed.shape):
        if size % len(kept):
            continue
        merged, inner = size // len(kept), math.prod(changed.shape[axis + 1 :])
        for after in (n for n in range(1, merged + 1) if merged % n == 0):
            moved = np.any(changed.reshape(-1, len(kept), after * inner), axis=(0, 2))
            if not moved[kept].any() and 2 * moved.sum() > (~kept).sum():
                return True
    return False
