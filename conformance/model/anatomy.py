"""What each attention site does, read from the values that pass through it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...spec.dtypes import Array
from .graph import REARRANGING, operand, operands
from .sites import Site
from .stepper import Step

_HIDES = -1e3
_PLAIN = frozenset({"Softmax", "Cast", "Where", "Dropout", "MatMul"})
_MAX_MASK_ELEMENTS = 2**24


@dataclass(frozen=True)
class Anatomy:
    heads: int
    head_size: int
    queries: int
    keys: int | None
    scale: float
    fill: float | None
    """What a hidden key's score is set to, or has added to it."""
    hidden: Array
    """Which keys a mask really hides; it broadcasts against the scores."""
    marked: Array
    """The same, with the keys that a mask merely lowers."""
    lengths: bool
    """Whether the site is told a length for each row in place of a mask."""
    flagged: bool
    """Whether an attribute makes the site causal."""
    top_left: bool
    """Whether that attribute counts from the first key, since the operator is given no cache."""
    wrong_axis: bool
    """Whether the weights are normalised along one axis and then summed along another."""
    output: str
    """`zeros`, `NaN` or `an average of V`, which is of interest when every key is hidden."""

    @property
    def causal(self) -> bool:
        """Whether the mask hides one direction, give or take a place, and not the other."""
        marked = self._among_queries(self.marked)
        for planes in (marked, marked.mT):
            ahead = (np.triu(planes, 2) == np.triu(np.ones_like(planes), 2)).all((1, 2))
            if (ahead & (np.triu(planes, 1).sum((1, 2)) > np.tril(planes, -1).sum((1, 2)))).any():
                return True
        return self.flagged

    @property
    def hides_own_key(self) -> bool:
        """Whether the last query is kept from the last key, though not from all of them."""
        if self.top_left and self.keys and self.keys > self.queries:
            return True
        last = np.atleast_2d(self.hidden)[..., -1, :]
        whole = self.keys in (None, last.shape[-1])
        return whole and bool(last[..., -1].all()) and not last.all()

    @property
    def shows_next_key(self) -> bool:
        """Whether a mask in the usual layout lets a query see both of its neighbours."""
        hidden = self._among_queries(self.hidden)
        seen = (not hidden.diagonal(offset, 1, 2).all() for offset in (1, -1))
        return not self.flagged and all(seen)

    def _among_queries(self, mask: Array) -> Array:
        """Square planes that leave out the cache; none if the mask has no row for each query."""
        rows, columns = np.atleast_2d(mask).shape[-2:]
        if not 1 < rows <= columns:
            return np.zeros((0, 1, 1), bool)
        return mask.reshape(-1, rows, columns)[..., -rows:]


def dissect(sites: list[Site], steps: Iterable[Step], batch: int) -> dict[Site, Anatomy]:
    """The anatomy of each site that an evaluation passes through."""
    ending = {site.path[-1]: site for site in sites}
    masks = {mask for site in sites for mask in site.masks}
    values: dict[ir.Value, Array] = {}
    shapes: dict[ir.Value, tuple[int, ...]] = {}
    found = {}
    for step in steps:
        for value, array in zip(step.node.inputs, step.inputs, strict=True):
            if value is not None and isinstance(array, np.ndarray):
                shapes[value] = array.shape
                if array.size == 1 or (value in masks and array.size < _MAX_MASK_ELEMENTS):
                    values[value] = array
        if site := ending.get(step.node):
            found[site] = _anatomy(site, values, shapes, step.outputs[0], batch)
    return found


def _anatomy(
    site: Site,
    values: dict[ir.Value, Array],
    shapes: dict[ir.Value, tuple[int, ...]],
    output: Array,
    batch: int,
) -> Anatomy:
    node, hidden, marked = site.node, np.zeros((), bool), np.zeros((), bool)
    fills, lengths = [], False
    for user in site.path:
        for mask in (v for v in operands(user) if v in site.masks and v in values):
            array = values[mask]
            if site.fused and array.dtype.kind == "i" and array.ndim <= 1:
                lengths = True
            elif array.size == 1:
                if user.op_type == "Where" and array.dtype.kind == "f" and array.min() < 0:
                    fills.append(float(array.min()))
            elif array.size:
                surely, maybe = _hides(site, user, array, values)
                if surely.ndim == 2 and site.fused and array.dtype.kind == "i":
                    surely = maybe = surely[:, None, None]
                if _broadcasts(surely, hidden):
                    hidden, marked = hidden | surely, marked | maybe
                if array.dtype.kind == "f" and array.min() < 0 and maybe.any():
                    fills.append(float(array.min()))
    attribute = node.attributes.get
    query = shapes[site.query]
    if site.fused:
        counted = attribute("num_heads") or attribute("q_num_heads")
        heads = counted.as_int() if counted else query[1]
        size = output.shape[-1] // heads if counted and query[-1] != output.shape[-1] else None
        size = size or (query[-1] // heads if len(query) == 3 else query[-1])
        scale = node.attributes.get_float("scale") or size**-0.5
        if node.domain and any(values[m].dtype.kind == "i" for m in site.masks if m in values):
            fills.append(node.attributes.get_float("mask_filter_value", -1e4))
        queries, keys = output.shape[-2], shapes[site.key][2] if len(query) == 4 else None
        if keys and not node.domain and (past := operand(node, 4)):
            keys += shapes[past][2]
        wrong_axis = False
    else:
        scores = shapes[operands(node)[0]]
        # Windows and groups of heads are folded into the batch only when the heads have an axis.
        heads = scores[1] if len(scores) == 4 else math.prod(scores[:-2]) // batch or 1
        size, scale = query[-1], _scale(site, values)
        queries, keys = (1, *scores)[-2:]
        after = site.path[site.path.index(node) :]
        plain = {step.op_type for step in after} <= _PLAIN and after[-1].inputs[1] is site.value
        wrong_axis = plain and node.attributes.get_int("axis", -1) not in (-1, len(scores) - 1)
    flags = (attribute(name) for name in ("is_causal", "unidirectional", "causal"))
    flagged = next((bool(f.value) for f in flags if f), node.op_type == "GroupQueryAttention")
    result = "NaN" if np.isnan(output).any() else "an average of V" if output.any() else "zeros"
    lengths |= node.op_type == "GroupQueryAttention"
    fill = min(fills, default=None)
    top_left = flagged and not node.domain and not (operand(node, 4) or operand(node, 6))
    masking = (fill, hidden, marked, lengths, flagged, top_left)
    return Anatomy(heads, size, queries, keys, scale, *masking, wrong_axis, result)


def _broadcasts(a: Array, b: Array) -> bool:
    return all(x == y or 1 in (x, y) for x, y in zip(a.shape[::-1], b.shape[::-1], strict=False))


def _hides(
    site: Site, user: ir.Node, array: Array, values: dict[ir.Value, Array]
) -> tuple[Array, Array]:
    """The keys that one operand hides, and those that it at least sets apart."""
    if user.op_type == "Where" and array.dtype.kind == "b":
        keeps = operands(user)[1].producer() in site.path
        marked = ~array if keeps else array
        fill = values.get(operands(user)[1 + keeps], np.zeros(()))
        after = site.path.index(user) > site.path.index(site.node)
        return marked & (after or bool(fill.min() <= _HIDES)), marked
    if array.dtype.kind != "f" or user.op_type == "Mul":
        return array == 0, array == 0
    low, high = array == array.min(), array == array.max()
    return array <= _HIDES, (array <= _HIDES) | (low & ~high & (low | high).all())


def _scale(site: Site, values: dict[ir.Value, Array]) -> float:
    """The product of the single numbers that multiply Q, K and the scores."""
    nodes = list(site.path[: site.path.index(site.node)])
    for value in (site.query, site.key):
        while (node := value.producer()) and node.op_type in REARRANGING | {"Mul", "Div"}:
            tensors = [v for v in operands(node) if v not in values]
            if node.op_type not in REARRANGING and len(tensors) != 1:
                break
            nodes.append(node)
            value = tensors[0] if tensors else operands(node)[0]
    scale = nodes[0].attributes.get_float("alpha") or 1.0
    for node in nodes:
        for number in map(values.get, operands(node)) if node.op_type in ("Mul", "Div") else ():
            if number is not None and number.size == 1 and number.item():
                scale *= float(number.item()) ** (-1 if node.op_type == "Div" else 1)
    return scale
