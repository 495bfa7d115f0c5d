"""The data of the HTML page's heat maps: the part of each tensor that explains a failure."""

import base64
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...spec.dtypes import Array, Tensors
from ...spec.problem import Problem
from ...spec.store import Golden
from ...spec.visibility import additive_mask, in_reach, query_positions
from .compare import RATIO_CEILING, Mismatch, ratios

_SIDE, _KEYS_SHOWN = 16, 32
_KEY_AXES = ("keys", "past + keys", "mask_keys")
_WORDS = {
    **dict.fromkeys(_KEY_AXES, "keys"),
    **dict.fromkeys(("head_size", "value_size", "width"), "features"),
    "batch": "batch item",
    "heads": "head",
    "kv_heads": "KV head",
}
Panel = dict[str, Any]


class _Axis(NamedTuple):
    name: str
    shown: list[int]
    """The true indexes."""
    size: int


def heat_maps(problem: Problem, golden: Golden, outputs: Tensors, at: Mismatch) -> dict[str, Any]:
    """The outputs around the worst element, and the mask that it was computed under."""
    name, output = at.output, golden.outputs[at.output]
    *outer, row, column = at.index
    window = (*outer, _around(row), _around(column))
    got = golden.stored_rows(name, outputs[name]).astype(np.float64)
    over = ratios(golden, name, got)
    worst = golden.place(name, at.index)

    def axis(number: int) -> _Axis:
        size = golden.full_shape(name)[number]
        indexes = golden.rows if number == output.row_axis else np.arange(size)
        return _Axis(_word(output.axes[number]), indexes[window[number]].tolist(), size)

    last = len(output.axes) - 1
    part = ", ".join(f"{_word(a)} {i}" for a, i in zip(output.axes, worst[:-2], strict=False))
    frame = _frame(f"{name}, {part}", axis(last - 1), axis(last), worst[-2:])
    panels = {
        "expected": frame | _encoded(golden.expected[name][window]),
        "actual": frame | _encoded(got[window]),
        "error over bound": frame | _encoded(np.minimum(over[window], RATIO_CEILING)),
    }
    if mask := _mask(problem, golden.rows, dict(zip(output.axes, worst, strict=True))):
        panels["mask"] = mask
    return {
        "origin": f"{name}{golden.place(name, (*outer, window[-2].start, window[-1].start))}",
        "wrong": int(np.count_nonzero(~(over <= 1))),
        "panels": panels,
    }


def _mask(problem: Problem, stored_rows: Array, worst: Mapping[str, int]) -> Panel | None:
    """None if it hides nothing and adds nothing. `worst` is the worst element's index by axis."""
    sizes, query = problem.sizes, worst.get("queries", 0)
    queries = stored_rows[_around(int(np.searchsorted(stored_rows, query)))]
    reach = in_reach(problem, query_positions(problem, queries))
    mask = np.where(reach, additive_mask(problem, queries), -np.inf)
    if not mask.any():
        return None
    item, row = worst.get("batch", 0), int(np.searchsorted(queries, query))
    shape = (sizes.batch, sizes.heads, queries.size, sizes.total)
    by_head = np.broadcast_to(mask, shape)[item]
    head = _telling_head(by_head[:, row], worst, sizes.heads // sizes.kv_heads)
    key = next((worst[axis] for axis in _KEY_AXES if axis in worst), None)
    start = _telling_keys(by_head[head], row) if key is None else key // _KEYS_SHOWN * _KEYS_SHOWN
    keys = np.arange(sizes.total)[start : start + _KEYS_SHOWN]
    rows = _Axis("queries", queries.tolist(), sizes.queries)
    columns = _Axis("keys", keys.tolist(), sizes.total)
    marked = [query, start if key is None else key]
    frame = _frame(f"batch item {item}, head {head}", rows, columns, marked)
    return frame | _encoded(by_head[head][:, keys])


def _telling_head(rows: Array, worst: Mapping[str, int], group: int) -> int:
    """Where the output mixes several heads: the one in which the worst query sees least."""
    if "heads" in worst:
        return worst["heads"]
    first = worst.get("kv_heads", 0) * group
    mixed = rows[first : first + group] if "kv_heads" in worst else rows
    return first + int(np.isfinite(mixed).sum(axis=1).argmin())


def _telling_keys(mask: Array, row: int) -> int:
    """The first of the keys around the last place where this row, or else any, changes."""
    changes = mask[:, 1:] != mask[:, :-1]
    edges = np.flatnonzero(changes[row] if changes[row].any() else changes.any(axis=0))
    middle = int(edges[-1]) if edges.size else 0
    return max(0, min(middle - _KEYS_SHOWN // 2, int(mask.shape[1]) - _KEYS_SHOWN))


def _word(axis: str) -> str:
    return _WORDS.get(axis, axis)


def _frame(part: str, rows: _Axis, columns: _Axis, worst: list[int]) -> Panel:
    return {"part": part, "rows": rows._asdict(), "columns": columns._asdict(), "worst": worst}


def _encoded(values: Array) -> Panel:
    with np.errstate(over="ignore"):
        data = values.astype("<f4").tobytes()
    return {"shape": values.shape, "data": base64.b64encode(data).decode()}


def _around(index: int) -> slice:
    start = int(index) // _SIDE * _SIDE
    return slice(start, start + _SIDE)
