"""What each attention site does, read from the values that pass through it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...spec.dtypes import Array
from .graph import REARRANGING, operand, operands
from .sites import Site
from .stepper import Step

_HIDES = -1e3
_MAX_MASK_ELEMENTS = 2**24


@dataclass(frozen=True)
class Anatomy:
    heads: int | None
    scale: float | None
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
    keys: int | None
    wrong_axis: bool
    """Whether the weights are normalised along one axis and then summed along another."""
    output: str
    """`zeros`, `NaN` or `an average of V`, which is of interest when every key is hidden."""

    @property
    def causal(self) -> bool:
        """Whether the mask treats later and earlier keys differently."""
        if self.marked.ndim < 2 or 1 in self.marked.shape[-2:]:
            return self.flagged
        plane = self.marked.reshape(-1, *self.marked.shape[-2:]).all(0)
        square = plane[:, -len(plane) :]
        if len(square) != square.shape[1]:
            return self.flagged
        later, earlier = np.triu(square, 1).sum(), np.tril(square, -1).sum()
        return self.flagged or bool(abs(later - earlier) > min(later, earlier))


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
    fills, lengths, wrong_axis = [], False, False
    for user in site.path:
        for mask in (v for v in operands(user) if v in site.masks and v in values):
            array = values[mask]
            if site.fused and array.dtype.kind == "i" and array.squeeze().ndim <= 1 >= array.ndim:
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
    if site.fused:
        query = shapes[site.query]
        counted = attribute("num_heads") or attribute("q_num_heads")
        heads = counted.as_int() if counted else query[1]
        size = output.shape[-1] // heads if counted and query[-1] != output.shape[-1] else None
        size = size or (query[-1] // heads if len(query) == 3 else query[-1])
        scale = (given.as_float() if (given := attribute("scale")) else 0) or size**-0.5
        if node.domain and any(values[m].dtype.kind == "i" for m in site.masks if m in values):
            fills.append(given.as_float() if (given := attribute("mask_filter_value")) else -1e4)
        keys = None if len(query) != 4 else shapes[site.key][2]
    else:
        scores = shapes[operands(node)[0]]
        heads = int(np.prod(scores[:-2])) // batch or 1
        scale, keys = _scale(site, values), scores[-1]
        after = site.path[site.path.index(node) :]
        plain = {step.op_type for step in after} <= {
            "Softmax",
            "Cast",
            "Where",
            "Dropout",
            "MatMul",
        }
        if plain and operands(after[-1])[1] is site.value:
            wrong_axis = node.attributes.get_int("axis", -1) not in (-1, len(scores) - 1)
    flags = (attribute(name) for name in ("is_causal", "unidirectional", "causal"))
    flagged = next((bool(f.value) for f in flags if f), node.op_type == "GroupQueryAttention")
    result = "NaN" if np.isnan(output).any() else "an average of V" if output.any() else "zeros"
    lengths |= node.op_type == "GroupQueryAttention"
    fill = min(fills, default=None)
    return Anatomy(heads, scale, fill, hidden, marked, lengths, flagged, keys, wrong_axis, result)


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
        for index in (0, 1) if node.op_type in ("Mul", "Div") else ():
            number = values.get(value) if (value := operand(node, index)) else None  # type: ignore[assignment]
            if number is not None and number.size == 1 and number.item():
                scale *= float(number.item()) ** (-1 if node.op_type == "Div" else 1)
    return scale


def listing(
    sites: list[Site], usual: dict[Site, Anatomy], empty: dict[Site, Anatomy]
) -> list[dict[str, object]]:
    """A record of each site. `empty` is from an evaluation in which every key was padding."""
    records: list[dict[str, object]] = []
    for site in sites:
        record: dict[str, object] = {"node": site.node.name, "form": _form(site)}
        if anatomy := usual.get(site):
            blind = empty.get(site, anatomy)
            masked = blind.marked.all() or blind.lengths
            fill = blind.fill or anatomy.fill
            record |= {
                "heads": anatomy.heads,
                "scale": float(f"{anatomy.scale:.4g}"),
                "causal": anatomy.causal,
                "mask": "lengths"
                if anatomy.lengths
                else f"fill {fill:.3g}"
                if fill
                else "boolean"
                if blind.marked.any() or anatomy.marked.any()
                else "none",
                "guard": any(use.op_type == "IsNaN" for use in site.node.successors()),
                "empty_row": blind.output if masked and site in empty else None,
            }
        records.append(record)
    return records


def _form(site: Site) -> str:
    if site.fused:
        return f"{site.node.domain}.{site.node.op_type}".lstrip(".")
    return f"{site.path[0].op_type}-{site.node.op_type}-{site.path[-1].op_type}"


def summary(records: list[dict[str, object]]) -> list[str]:
    """One line for each kind of site."""
    lines: Counter[str] = Counter()
    for record in records:
        parts = [record["form"], "not reached or inside a loop, so not examined"]
        if "heads" in record:
            parts[1:] = [f"{record['heads']} heads", f"scale {record['scale']}"]
            parts += ["causal"] * bool(record["causal"]) + [f"mask: {record['mask']}"]
            parts += ["NaN guard" if record["guard"] else "no NaN guard"]
            parts += [f"an empty row gives {record['empty_row']}"] * bool(record["empty_row"])
        lines[", ".join(map(str, parts))] += 1
    return [f"Attention x{count}: {line}." for line, count in lines.items()]
