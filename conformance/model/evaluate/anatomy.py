"""What each attention site does, read from the values that pass through it."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from ..graph.site import Diagonal, Geometry, Site, Trace
from ..graph.terms import Hiding
from ..interface.signature import Signature
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample
from .failures import NodeFailed
from .stepper import Step, Stepper

Filling = Literal["zeros", "NaN", "an average of V"]
_MANY_ROWS, _ROWS_KEPT = 2048, 64
"""Of a longer mask only the last rows are kept, which show its diagonal and its window."""


@dataclass(frozen=True)
class Anatomy:
    geometry: Geometry
    hiding: Hiding
    diagonal: Diagonal | None
    filling: Filling
    """What its output holds, which is of interest when every key is hidden."""
    set_window: int | None
    is_delegated: bool
    """Whether it is a fused operator that only its runtime's kernel can evaluate."""

    def window(self, sample: Sample) -> int | None:
        """The keys that the last query sees, if that is not all of this unpadded sample's."""
        keys = sample.sizes["keys"]
        if self.geometry.queries != sample.sizes["query"]:
            return None
        last_rows = np.atleast_2d(self.hiding.hidden)[..., -1, :]
        seen = self.geometry.keys or keys
        if last_rows.shape[-1] > 1:
            seen = int((~last_rows).sum(axis=-1).max())
        seen = min(seen, self.set_window or keys)
        return seen if 0 < seen < keys else None

    @property
    def is_causal(self) -> bool:
        """Whether it hides one direction, give or take a place, and not the other."""
        marked = _among_queries(self.hiding.marked)
        return self.diagonal is not None or _hides_ahead(marked) or _hides_ahead(marked.mT)

    @property
    def has_a_diagonal(self) -> bool:
        """Whether, wherever the diagonal lies, each query sees one key more than the last."""
        seen = (~np.atleast_2d(self.hiding.marked)).sum(axis=-1)
        steps = np.diff(seen, axis=-1)
        return bool((steps == 1).any() and np.isin(steps, (0, 1)).all())

    @property
    def hides_own_key(self) -> bool:
        """Whether the last query is kept from the last key, though not from all of them."""
        queries, keys = self.geometry.queries, self.geometry.keys
        if self.diagonal == "first-key" and keys and keys > queries:
            return True
        last_row = np.atleast_2d(self.hiding.hidden)[..., -1, :]
        covers_every_key = keys in (None, last_row.shape[-1])
        return covers_every_key and bool(last_row[..., -1].all()) and not last_row.all()

    @property
    def shows_next_key(self) -> bool:
        """Whether a mask in the usual layout lets a query see both of its neighbours."""
        hidden = _among_queries(self.hiding.hidden)
        hides_one = any(hidden.diagonal(offset, 1, 2).all() for offset in (1, -1))
        return self.diagonal is None and not hides_one


Anatomies = dict[Site, Anatomy]


def _among_queries(mask: Array) -> Array:
    """Square planes that leave out the cache; none if the mask has no row for each query."""
    rows, columns = np.atleast_2d(mask).shape[-2:]
    if not 1 < rows <= columns:
        return np.zeros((0, 1, 1), bool)
    return mask.reshape(-1, rows, columns)[..., -rows:]


def _hides_ahead(planes: Array) -> bool:
    all_past_the_next = (np.triu(planes, 2) == np.triu(np.ones_like(planes), 2)).all(axis=(1, 2))
    more_ahead = np.triu(planes, 1).sum(axis=(1, 2)) > np.tril(planes, -1).sum(axis=(1, 2))
    return bool((all_past_the_next & more_ahead).any())


def anatomies(stepper: Stepper, signature: Signature, sample: Sample) -> Anatomies:
    """Of each site that an evaluation passes through. None if the evaluation fails."""
    network, found = stepper.network, Anatomies()
    masks = {mask for site in network.sites for mask in site.masks}
    shapes: dict[ir.Value, tuple[int, ...]] = {}
    arrays: dict[ir.Value, Array] = {}
    trace = Trace(sample.sizes["batch"], shapes, arrays)
    try:
        for step in stepper.steps(feed(signature, sample)):
            for value, array in zip(step.node.inputs, step.inputs, strict=True):
                if value is None or not isinstance(array, np.ndarray):
                    continue
                shapes[value] = array.shape
                if array.size == 1 or (value in masks and array.size):
                    is_long = array.ndim > 1 and array.shape[-2] > _MANY_ROWS
                    arrays[value] = array[..., -_ROWS_KEPT:, :].copy() if is_long else array
            if site := network.site_ending_in.get(step.node):
                shapes[site.output] = step.outputs[0].shape
                found[site] = _anatomy(site, trace, step)
            if len(found) == len(network.sites):
                break
    except NodeFailed:
        return {}  # The trial that runs such a sample reports the failure.
    return found


def _anatomy(site: Site, trace: Trace, step: Step) -> Anatomy:
    output = step.outputs[0]
    is_delegated = len(site.nodes) == 1 and site.operands(step.inputs) is None
    each = (term.hiding(trace.arrays) for term in site.terms if term.value in trace.arrays)
    filling: Filling = "an average of V" if output.any() else "zeros"
    if np.isnan(output).any():
        filling = "NaN"
    return Anatomy(
        site.measure(trace),
        reduce(Hiding.joined, each, Hiding()),
        site.diagonal,
        filling,
        site.window,
        is_delegated,
    )
