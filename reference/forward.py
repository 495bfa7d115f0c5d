"""SPEC.md in float64. Each step is a property, computed once, from the steps above it.

A known wrong variant (see faults) is this class with one step assigned another value.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..spec.dtypes import Array, Tensors
from ..spec.problem import Problem
from ..spec.storing import quantised
from ..spec.visibility import additive_mask, in_reach, query_positions

_SCORES_PER_BLOCK = 2**16


class Attention:
    """The computation for some rows of queries. Tensors are (batch, head, token, feature)."""

    def __init__(
        self, problem: Problem, rows: Array | None = None, inputs: Tensors | None = None
    ) -> None:
        self.problem, self.form, self.sizes = problem, problem.form, problem.sizes
        self.rows = np.arange(self.sizes.queries) if rows is None else rows
        self.keys = slice(None)
        self.inputs = inputs or {
            name: tensor.astype(np.float64)
            for name, tensor in problem.tensors.items()
            if name != "mask"
        }

    def blocks(self) -> Iterator["Attention"]:
        """The same rows a few at a time, so that memory stays linear in the length."""
        per_row = self.sizes.batch * self.sizes.heads * self.sizes.total
        step = max(24, _SCORES_PER_BLOCK // per_row)
        for start in range(0, self.rows.size, step):
            block = Attention(self.problem, self.rows[start : start + step], self.inputs)
            reached = np.flatnonzero(block.reach.any(axis=(0, 1, 2)))
            if reached.size and not self.form.weights:
                # Keys that none of these rows can reach have no part in their outputs.
                block.keys = keys = slice(reached[0], reached[-1] + 1)
                block.reach = block.reach[..., keys]
                block.mask = block.mask[..., keys] if block.mask.shape[3] > 1 else block.mask
            block.queries = self.queries
            block.k, block.v = self.k[:, :, block.keys], self.v[:, :, block.keys]
            yield block

    def source(self, name: str) -> Array:
        """2.4: what a block projects to Q, K or V."""
        return self.inputs["memory" if self.form.block == "cross" and name != "q" else "x"]

    def incoming(self, name: str) -> Array:
        """2.3: Q, K or V as given, or projected and split into heads."""
        if not self.form.block:
            return self.inputs[name]
        projected = self.source(name) @ self.inputs[f"w{name}"].T + self.inputs[f"b{name}"]
        return split_heads(projected, self.sizes.heads)

    def rotated(self, x: Array) -> Array:
        """6.2: each pair of features turned by the angle of its token's position."""
        if not self.form.rope:
            return x
        at = self.sizes.past + np.arange(x.shape[2])
        if self.form.position_ids:
            at = self.inputs["position_ids"].astype(int)[:, None]
        cos, sin = self.inputs["cos"][at], self.inputs["sin"][at]
        first, second = self.pairs
        turned = x.copy()
        turned[..., first] = x[..., first] * cos - x[..., second] * sin
        turned[..., second] = x[..., first] * sin + x[..., second] * cos
        return turned

    def after(self, past: str, new: Array) -> Array:
        """7.1: the past comes first."""
        return np.concatenate([self.inputs[past], new], 2) if self.form.cache == "past" else new

    def stored(self, x: Array, scale: str) -> Array:
        """7.6: a quantised cache holds codes, which stand for these values."""
        return quantised(x, self.inputs[scale], self.form.quantised) if self.form.quantised else x

    def exponents(self, x: Array) -> Array:
        """10.3: the logarithms of a token's random features."""
        scaled = x * math.sqrt(self.scale)
        return np.asarray(scaled @ self.inputs["features"].T - (scaled**2).sum(-1)[..., None] / 2)

    def shared(self, x: Array) -> Array:
        """2.2: consecutive query heads share a key and value head."""
        group = self.sizes.heads // self.sizes.kv_heads
        return np.repeat(x, group, axis=1) if group > 1 else x

    @cached_property
    def pairs(self) -> tuple[slice, slice]:
        return pairs(self.form.rope, self.form.rotated or self.sizes.head_size)

    @cached_property
    def queries(self) -> Array:
        return self.rotated(self.incoming("q"))

    @cached_property
    def present_key(self) -> Array:
        return self.stored(self.after("past_key", self.rotated(self.incoming("k"))), "k_scale")

    @cached_property
    def present_value(self) -> Array:
        return self.stored(self.after("past_value", self.incoming("v")), "v_scale")

    @cached_property
    def q(self) -> Array:
        return self.queries[:, :, self.rows]

    @cached_property
    def k(self) -> Array:
        return self.shared(self.present_key)

    @cached_property
    def v(self) -> Array:
        return self.shared(self.present_value)

    @cached_property
    def scale(self) -> float:
        """1.2, 1.3"""
        return 1 / math.sqrt(self.sizes.head_size) if self.form.scale is None else self.form.scale

    @cached_property
    def scores(self) -> Array:
        """1.1, or 10.3"""
        if self.form.performer:
            by_feature = self.exponents(self.q)[:, :, :, None] + self.exponents(self.k)[:, :, None]
            return np.asarray(np.logaddexp.reduce(by_feature, axis=-1))
        return (self.q * self.scale) @ self.k.mT

    @cached_property
    def capped(self) -> Array:
        """6.3"""
        cap = self.form.softcap
        return cap * np.tanh(self.scores / cap) if cap else self.scores

    @cached_property
    def positions(self) -> Array:
        return query_positions(self.problem, self.rows)

    @cached_property
    def reach(self) -> Array:
        return in_reach(self.problem, self.positions)

    @cached_property
    def mask(self) -> Array:
        return additive_mask(self.problem, self.rows)

    @cached_property
    def visible(self) -> Array:
        """4.5: a key is visible only if no rule hides it."""
        return self.reach & (self.mask > -np.inf) & self.exists

    @cached_property
    def exists(self) -> Array:
        """7.4: in a ragged batch, the rows past an item's number of queries are not there."""
        if not self.form.ragged:
            return np.ones((1, 1, 1, 1), bool)
        return np.asarray(self.rows[:, None] < self.inputs["query_lengths"].reshape(-1, 1, 1, 1))

    @cached_property
    def bias(self) -> Array:
        """3.2 and 6.1: the finite part of the mask, and ALiBi."""
        bias = np.where(self.mask > -np.inf, self.mask, 0.0)
        return bias - self.slopes * self.distances if self.form.alibi else bias

    @cached_property
    def slopes(self) -> Array:
        return self.inputs["slopes"][..., None, None]

    @cached_property
    def distances(self) -> Array:
        return np.asarray(abs(self.positions - np.arange(self.sizes.total)[self.keys]))

    @cached_property
    def sinks(self) -> Array:
        """6.5: one more logit in each row, or -inf for none."""
        return self.inputs["sinks"][:, None, None] if self.form.sinks else np.array(-np.inf)

    @cached_property
    def logits(self) -> Array:
        return np.where(self.visible, self.capped + self.bias, -np.inf)

    @cached_property
    def peak(self) -> Array:
        """The largest logit of each row, or 0 if it has none."""
        largest = np.maximum(self.logits.max(axis=-1, keepdims=True), self.sinks)
        return np.where(largest > -np.inf, largest, 0.0)

    @cached_property
    def terms(self) -> Array:
        return np.asarray(np.exp(self.logits - self.peak))

    @cached_property
    def total(self) -> Array:
        """5.1: a row with no visible key divides its zeros by 1."""
        total = self.terms.sum(axis=-1, keepdims=True) + np.exp(self.sinks - self.peak)
        return np.where(total == 0, 1.0, total)

    @cached_property
    def weights(self) -> Array:
        return self.terms / self.total

    @cached_property
    def context(self) -> Array:
        return self.weights @ self.v

    @cached_property
    def out(self) -> Array:
        """2.3: a block joins its heads and projects them."""
        if not self.form.block:
            return np.where(self.exists, self.context, 0.0) if self.form.ragged else self.context
        return np.asarray(join_heads(self.context) @ self.inputs["wo"].T + self.inputs["bo"])

    @cached_property
    def lse(self) -> Array:
        """8.4"""
        has_a_logit = (self.visible.any(axis=-1, keepdims=True) | self.form.sinks) & self.exists
        return np.where(has_a_logit, self.peak + np.log(self.total), -np.inf)[..., 0]


def split_heads(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


def pairs(layout: str, size: int) -> tuple[slice, slice]:
    """6.2: where the first and the second member of each rotated pair lie."""
    if layout == "half":
        return slice(0, size // 2), slice(size // 2, size)
    return slice(0, size, 2), slice(1, size, 2)
