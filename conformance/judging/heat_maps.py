"""The data of the HTML page's heat maps."""

import base64
from typing import Any

import numpy as np

from ...spec.dtypes import Array, Tensors
from ...spec.problem import Problem
from ...spec.store import Golden
from ...spec.visibility import additive_mask, in_reach, query_positions
from .compare import RATIO_CEILING, Index, Mismatch, ratios

_SIDE = 16


def heat_maps(problem: Problem, golden: Golden, outputs: Tensors, at: Mismatch) -> dict[str, Any]:
    """The mask and the outputs around the worst element, as base64 of little-endian float32."""
    name, (*outer, row, column) = at.output, at.index
    rows, columns = _around(row), _around(column)
    window: Index = (*outer, rows, columns)
    got = golden.stored_rows(name, outputs[name]).astype(np.float64)
    axes = golden.outputs[name].axes
    first_query = at.index[axes.index("queries")] if "queries" in axes else 0
    head = at.index[1] if axes[1].endswith("heads") else 0
    panels = {
        "mask": _mask(problem, golden.rows[_around(first_query)], at.index[0], head),
        "expected": golden.expected[name][window],
        "actual": got[window],
        "error over bound": np.minimum(ratios(golden, name, got)[window], RATIO_CEILING),
    }
    return {
        "origin": f"{name}{golden.place(name, (*outer, rows.start, columns.start))}",
        "panels": {title: _encoded(panel) for title, panel in panels.items()},
    }


def _mask(problem: Problem, queries: Array, item: int, head: int) -> Array:
    reach = in_reach(problem, query_positions(problem, queries))
    mask = np.where(reach, additive_mask(problem, queries), -np.inf)
    return mask[min(item, mask.shape[0] - 1), min(head, mask.shape[1] - 1), :, : 2 * _SIDE]


def _encoded(panel: Array) -> dict[str, Any]:
    with np.errstate(over="ignore"):
        data = panel.astype("<f4").tobytes()
    return {"shape": panel.shape, "data": base64.b64encode(data).decode()}


def _around(index: int) -> slice:
    start = int(index) // _SIDE * _SIDE
    return slice(start, start + _SIDE)
