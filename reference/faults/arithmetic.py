"""Faults of range and precision."""

from typing import Any

import numpy as np

from ...spec.dtypes import Array, numpy_type
from ..forward import Attention
from .fault import Fault, assign

_NARROWER = ("bfloat16", "float16")


def _through(x: Array, kind: str) -> Array:
    """The values after a trip through a narrower type."""
    if kind.startswith("tf32"):
        half_step = np.uint32(0x1000 if kind == "tf32" else 0)
        bits = (x.astype(np.float32).view(np.uint32) + half_step) & np.uint32(0xFFFFE000)
        return bits.view(np.float32).astype(np.float64)
    return x.astype(numpy_type(kind)).astype(np.float64)


def _narrow(*steps: str) -> Any:
    return assign(
        **{step: lambda a, kind, step=step: _through(getattr(a, step), kind) for step in steps}
    )


def _half(a: Attention) -> str:
    return "bfloat16" if a.problem.dtype == "bfloat16" else "float16"


def _is_wide(a: Attention) -> bool:
    return a.problem.dtype != "bfloat16"


def _running_sum(parts: Array, kind: str) -> Array:
    """The sum over the first axis, rounded at each step."""
    narrow = parts.astype(numpy_type(kind))
    total: Array = np.add.accumulate(narrow, axis=0, dtype=narrow.dtype)[-1].astype(np.float64)
    return total


def _in_tiles(x: Array, tile: int) -> Array:
    """The last axis as (tiles, tile), filled with zeros."""
    filled = np.concatenate([x, np.zeros((*x.shape[:-1], -x.shape[-1] % tile))], axis=-1)
    return filled.reshape(*x.shape[:-1], -1, tile)


def _half_total(a: Attention, tile: int) -> Array:
    parts = np.moveaxis(_in_tiles(a.terms, tile).sum(axis=-1), -1, 0)
    return np.maximum(_running_sum(parts, _half(a))[..., None], 1.0)


def _half_accumulator(a: Attention, setting: tuple[int, bool]) -> Array:
    tile, normalised = setting
    terms = np.moveaxis(_in_tiles(a.weights if normalised else a.terms, tile), -2, 0)
    values = np.moveaxis(_in_tiles(a.v.mT, tile), -2, 0).mT
    return _running_sum(terms @ values, _half(a)) / (1.0 if normalised else a.total)


def _half_dot(a: Attention, _: None) -> Array:
    products = np.moveaxis(a.q, -1, 0)[..., None] * np.moveaxis(a.k, -1, 0)[..., None, :]
    return _running_sum(products * a.scale, _half(a))


def _overflowing(a: Attention, guard: str) -> None:
    """A guard may turn a row that overflowed downwards into zeros, or any row that is NaN."""
    products = a.q @ a.k.mT
    a.scores = np.where(abs(products) > 65_519, products * np.inf, products) * a.scale
    if not guard:
        a.peak = np.where(a.visible.any(axis=-1, keepdims=True), a.logits.max(-1, keepdims=True), 0)
    elif guard == "nan":
        a.weights = np.nan_to_num(a.weights)


def _is_small(a: Attention) -> bool:
    return a.sizes.total * a.sizes.head_size <= 2**12 and not a.form.performer


# fmt: off
FAULTS = (
    Fault("products-overflow", "9.4",
          "QK^T overflows float16 before the scale is applied, though the scaled scores fit",
          "scale Q before the product, or keep the scores in float32", _overflowing,
          lambda a: a.problem.dtype == "float16" and not a.form.performer, ("", "-inf", "nan")),
    Fault("unnormalised-output-overflows", "9.4",
          "the sum of weighted values overflows float16 before it is normalised",
          "accumulate the output in float32, or normalise the weights first",
          assign(context=lambda a, _: _through(a.terms @ a.v, "float16") / a.total),
          lambda a: a.problem.dtype == "float16"),
    Fault("sum-in-half", "9.2", "the softmax's sum is accumulated in half precision",
          "keep the running sum in float32", assign(total=_half_total),
          settings=(1, 16, 32, 64, 128), rough=True),
    Fault("output-accumulated-in-half", "9.2", "the output is accumulated in half precision",
          "keep the accumulator in float32 and round once", assign(context=_half_accumulator),
          lambda a: a.sizes.total > 16 or a.problem.precision.storage == np.float32,
          tuple((t, n) for n in (False, True) for t in (64, 16, 32, 128, 4, 1)),
          rough=True),
    Fault("dot-in-half", "9.2", "QK^T is accumulated in half precision",
          "accumulate dot products in float32", assign(scores=_half_dot), _is_small, rough=True),
    Fault("inputs-narrowed", "9.5",
          "Q, K and V are rounded to a lower precision than the dtype (float16, TF32 or bfloat16)",
          "turn off TF32 and autocast, or test the precision that you really use",
          _narrow("q", "k", "v"), _is_wide, (*_NARROWER, "tf32-truncated"), rough=True),
    Fault("output-narrowed", "9.5", "the output is rounded to a lower precision than the dtype",
          "write the output in the dtype", _narrow("out"), _is_wide, _NARROWER, rough=True),
    Fault("computed-narrow", "9.5", "attention is computed in a lower precision than the dtype",
          "turn off autocast and reduced-precision modes, or test the dtype that you really use",
          _narrow("q", "k", "v", "scores", "weights", "context"), _is_wide, _NARROWER, rough=True),
    Fault("scores-narrowed", "9.5", "the scores are rounded to a lower precision than the dtype",
          "keep the scores in the dtype or wider", _narrow("scores"), _is_wide, _NARROWER,
          rough=True),
    Fault("weights-narrowed", "9.5", "the weights are rounded to a lower precision than the dtype",
          "keep the weights in the dtype or wider", _narrow("weights"), _is_wide, _NARROWER,
          rough=True),
    Fault("kv-in-float8", "9.5", "K and V are quantised to float8",
          "keep K and V in the dtype; a quantised cache is an approximation", _narrow("k", "v"),
          lambda a: a.sizes.total <= 512, ("float8_e4m3fn",), rough=True),
)
