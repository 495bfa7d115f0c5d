"""Where a kernel's operands lie in memory. It is geometry only, so a reproducer can repeat it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ..spec.artefacts import Layouts
from ..spec.dtypes import Array, Tensors

FAR = 2**31 + 64
"""A stride that a signed 32-bit index cannot hold."""


class View(NamedTuple):
    """All in elements."""

    buffer: str
    """Operands that name the same one share it."""
    size: int
    offset: int
    strides: tuple[int, ...]


def views_of(feed: Tensors, layouts: Layouts) -> dict[str, View]:
    found = {name: _view(name, feed[name], kind) for name, kind in layouts if kind != "fused"}
    if any(kind == "fused" for _, kind in layouts):
        found |= _fused({name: feed[name] for name, kind in layouts if kind == "fused"})
    return found


def _view(name: str, array: Array, kind: str) -> View:
    shape = array.shape
    if kind == "packed":  # Token by token, with the heads side by side.
        _, heads, tokens, size = shape
        return View(name, array.size, 0, (tokens * heads * size, size, heads * size, 1))
    if kind == "slice":  # Of a buffer with more of everything, as a cache is. Rows stay aligned.
        spare = [*[1] * (len(shape) - 2), 3, 16]
        whole = [size + more for size, more in zip(shape, spare, strict=True)]
        whole[0] = shape[0] if len(shape) > 2 else whole[0]
        return View(name, math.prod(whole) + 8, 8 + whole[-1] // 8 * 8, _dense(whole))
    if kind == "offset":
        return View(name, array.size + 2, 1, _dense(shape))
    if kind == "strided":
        return View(name, 2 * array.size, 0, tuple(2 * stride for stride in _dense(shape)))
    if kind == "transposed":
        *outer, rows, columns = _dense([*shape[:-2], shape[-1], shape[-2]])
        return View(name, array.size, 0, (*outer, columns, rows))
    if kind == "far":
        return View(name, (shape[0] - 1) * FAR + array[0].size, 0, (FAR, *_dense(shape)[1:]))
    assert kind == "broadcast"
    held = [1 if _repeats_along(array, axis) else size for axis, size in enumerate(shape)]
    strides = (0 if size == 1 else step for size, step in zip(held, _dense(held), strict=True))
    return View(name, array.size, 0, tuple(strides))


def _fused(arrays: Mapping[str, Array]) -> dict[str, View]:
    """As one projection gives them: each token has its Q, then its K, then its V."""
    width = sum(array.shape[1] * array.shape[3] for array in arrays.values())
    tokens = max(array.shape[2] for array in arrays.values())
    found, offset = {}, 0
    for name, array in arrays.items():
        batch, heads, _, size = array.shape
        found[name] = View(
            "fused", batch * tokens * width, offset, (tokens * width, size, width, 1)
        )
        offset += heads * size
    return found


def _dense(shape: list[int] | tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _repeats_along(array: Array, axis: int) -> bool:
    return bool((array == array.take([0], axis)).all())
