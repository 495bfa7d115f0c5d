"""A fused operator's results by the spec's own reference, so that no runtime vouches for itself."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ....reference.forward import Attention, join_heads
from ....runners.base import RunnerError
from ....spec.dtypes import Array
from ....spec.problem import Form, Problem, Sizes
from ..graph.operands import Operands

_SCORES_AT_ONCE = 2**22
_ROWS_CHECKED = 48
_AGREES = 1e-4
"""Of the largest value. Two orders of summing in float32 differ by a hundredth of that."""


def results_of(operands: Operands, kernel: Callable[[], list[Any]]) -> list[Any]:
    """`kernel` gives the same in a tenth of the time. A large site takes its word where a spread
    of rows agrees with the reference."""
    batch, heads, queries, _ = operands.query.shape
    keys, every_row = operands.key.shape[2], np.arange(queries)
    scores = (batch, heads, queries, keys)
    if np.broadcast_shapes(operands.bias.shape, scores) != scores:
        raise ValueError(
            f"a mask of {list(operands.bias.shape)} does not fit scores of {list(scores)}"
        )
    blocks = -(-batch * heads * queries * keys // _SCORES_AT_ONCE)
    if blocks > 1 and (output := _vouched_for(operands, kernel)) is not None:
        return [output, *operands.caches]
    parts = [
        _at_rows(operands, rows) for rows in np.array_split(every_row, min(blocks, queries) or 1)
    ]
    return [np.concat(parts, axis=-2), *operands.caches]


def _vouched_for(operands: Operands, kernel: Callable[[], list[Any]]) -> Array | None:
    try:
        output = np.asarray(kernel()[0])
    except RunnerError:
        return None
    rows = np.unique(np.linspace(0, operands.query.shape[2] - 1, _ROWS_CHECKED).astype(int))
    expected = _at_rows(operands, rows)
    error = np.abs(output[..., rows, :] - expected).max()
    return output if error <= _AGREES * np.abs(expected).max() else None


def weights_at(operands: Operands, rows: Array) -> Array:
    """With the batch and the heads along one axis."""
    weights = _attention(operands, rows).weights[..., : operands.key.shape[2]]
    return weights.reshape(-1, *weights.shape[-2:])


def _at_rows(operands: Operands, rows: Array) -> Array:
    output = _attention(operands, rows).out.astype(np.float32)
    return join_heads(output) if operands.joins_heads else output


def _attention(operands: Operands, rows: Array) -> Attention:
    operands = _with_sinks_as_keys(operands)
    query, key, value = operands.query, operands.key, operands.value
    batch, heads, queries, size = query.shape
    sizes = Sizes(batch, heads, key.shape[1], queries, key.shape[2], 0, size, value.shape[3])
    form = Form(mask="add", scale=operands.scale, softcap=operands.softcap)
    tensors = {"q": query, "k": key, "v": value, "mask": operands.bias}
    return Attention(Problem(form, sizes, "float32", tensors), rows)


def _with_sinks_as_keys(operands: Operands) -> Operands:
    """A sink is one more key, with a score and a value of zero, whose bias is its logit."""
    if operands.sinks is None:
        return operands
    one_more = [(0, 0), (0, 0), (0, 1), (0, 0)]
    rows = operands.query.shape[:3]
    bias = np.broadcast_to(operands.bias, (*rows, operands.key.shape[2]))
    sinks = np.broadcast_to(operands.sinks.reshape(-1, 1, 1), (*rows, 1))
    key, value = np.pad(operands.key, one_more), np.pad(operands.value, one_more)
    return replace(operands, key=key, value=value, bias=np.concat([bias, sinks], -1), sinks=None)
