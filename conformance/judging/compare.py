"""Outputs against goldens: shape, dtype and finiteness first, then the bound."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...spec.dtypes import Array, Tensors
from ...spec.problem import Problem
from ...spec.store import Golden
from ...spec.visibility import additive_mask, in_reach, query_positions

RATIO_CEILING = 1e30
"""Reported where only an exact value is allowed, so that the ratio stays a JSON number."""
_MAP_SIDE = 16


@dataclass(frozen=True)
class Mismatch:
    kind: str
    detail: str
    ratio: float | None = None
    output: str = ""
    index: tuple[Any, ...] = ()


def structure(problem: Problem, golden: Golden, outputs: Tensors) -> Mismatch | None:
    for name in problem.form.outputs:
        if name not in outputs:
            return Mismatch("missing-output", f"there is no output named {name}")
        got, shape = outputs[name], golden.full_shape(name)
        if got.shape != shape:
            return Mismatch("wrong-shape", f"{name} has shape {got.shape}, expected {shape}")
    for name, got in outputs.items():
        if got.dtype != problem.precision.storage:
            # The values are judged too, or accepting this failure would hide any other.
            ratio, wrong = values(golden, outputs)
            detail = f"{name} is {got.dtype}, expected {problem.precision.storage}"
            also = f"\nits values are wrong too: {wrong.detail}" if wrong else ""
            return Mismatch("wrong-dtype", detail + also, min(ratio, RATIO_CEILING))
    return None


def ratios(got: Array, expected: Array, bound: Array) -> Array:
    """Error over bound. It is NaN or infinite where the output is."""
    with np.errstate(all="ignore"):
        # The smallest bound that is not zero is far above the floor.
        over: Array = abs(got - expected) / (bound + 1e-200)
    return over


def values(golden: Golden, outputs: Tensors) -> tuple[float, Mismatch | None]:
    """The worst ratio over outputs of the right shape, and the mismatch if it is above 1."""
    worst, found = 0.0, None
    index: tuple[Any, ...]
    for name, whole in outputs.items():
        got = golden.stored_rows(name, whole).astype(np.float64)
        expected, bound = golden.expected[name], golden.bound[name]
        over = ratios(got, expected, bound)
        ratio = float(over.max(initial=0))
        if not (ratio < np.inf and got.shape == whole.shape) and not np.isfinite(whole).all():
            broken = ~np.isfinite(whole)
            index = tuple(int(i) for i in np.argwhere(broken)[0])
            counted = f"{int(broken.sum())} of {whole.size} elements are not finite"
            detail = f"{name}{list(index)}: got {whole[index]}; {counted}"
            stored = np.unravel_index(over.argmax(), over.shape)
            return np.inf, Mismatch("not-finite", detail, None, name, stored)
        ratio = min(ratio, RATIO_CEILING)
        if ratio > max(worst, 1):
            index = np.unravel_index(over.argmax(), over.shape)
            allowed = (
                f"{ratio:.3g} times the bound {bound[index]:.3g}"
                if bound[index]
                else "it must be exact"
            )
            place = golden.place(name, index)
            detail = (
                f"{name}{place}: got {got[index]:.7g}, expected {expected[index]:.7g}; {allowed}"
            )
            found = Mismatch("wrong-values", detail, ratio, name, index)
        worst = max(worst, ratio)
    return worst, found


def heat_maps(problem: Problem, golden: Golden, outputs: Tensors, at: Mismatch) -> dict[str, Any]:
    """The mask and the outputs around the worst element, as base64 of little-endian float32."""
    name, (*outer, row, column) = at.output, at.index
    rows, columns = _around(row), _around(column)
    window: tuple[Any, ...] = (*outer, rows, columns)
    got = golden.stored_rows(name, outputs[name])[window].astype(np.float64)
    expected = golden.expected[name][window]
    over = np.minimum(ratios(got, expected, golden.bound[name][window]), RATIO_CEILING)
    queries = golden.rows[rows if name in ("out", "weights", "dq") else _around(0)]
    mask = additive_mask(problem, queries)
    mask = np.where(in_reach(problem, query_positions(problem, queries)), mask, -np.inf)
    item, head = outer[0], outer[1] if len(outer) > 1 else 0
    mask = mask[min(item, mask.shape[0] - 1), min(head, mask.shape[1] - 1), :, : 2 * _MAP_SIDE]
    panels = {"mask": mask, "expected": expected, "actual": got, "error over bound": over}
    return {
        "origin": f"{name}{golden.place(name, (*outer, rows.start, columns.start))}",
        "panels": {
            title: {
                "shape": panel.shape,
                "data": base64.b64encode(panel.astype("<f4").tobytes()).decode(),
            }
            for title, panel in panels.items()
        },
    }


def _around(index: int) -> slice:
    start = int(index) // _MAP_SIDE * _MAP_SIDE
    return slice(start, start + _MAP_SIDE)
