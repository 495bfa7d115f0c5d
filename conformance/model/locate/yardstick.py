"""The sites of one sample, and how far rounding moves each."""

from typing import Literal

import numpy as np

from ....spec.dtypes import FLOAT32_UNIT, Array
from ..evaluate.oracle import Oracle
from ..evaluate.passages import Passage, passages
from ..evaluate.stepper import Arithmetic
from ..evaluate.values import magnitude
from ..interface.signature import NamedAxis, Side
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample, shared_tokens

_LEAST_NOISE = 8 * FLOAT32_UNIT
_SEQUENCES: dict[Side, NamedAxis] = {"main": "query", "memory": "memory"}


class Yardstick:
    def __init__(self, oracle: Oracle, sample: Sample, arithmetic: Arithmetic) -> None:
        tensors = feed(oracle.signature, sample)
        self.safety, self.sample = oracle.safety, sample
        self.exact = passages(oracle.stepper, tensors)
        self.noisy = passages(oracle.stepper, tensors, arithmetic)

    def is_off(
        self, index: int, part: Literal["query", "output"], other: Sample, actual: Array
    ) -> bool:
        expected, noisy = getattr(self.exact[index], part), getattr(self.noisy[index], part)
        noise = _distance(self.sample, expected, self.sample, noisy)
        bound = self.safety * max(noise, _LEAST_NOISE * magnitude(expected))
        return _distance(self.sample, expected, other, actual) > bound

    def first_off(self, other: Sample, actual: list[Passage]) -> int | None:
        if len(actual) != len(self.exact):
            return None
        found = enumerate(actual)
        return next((i for i, at in found if self.is_off(i, "output", other, at.output)), None)


def _distance(first: Sample, expected: Array, other: Sample, actual: Array) -> float:
    """The largest difference on shared tokens, whichever of the usual layouts each array has."""
    if other.inserted:
        fitting = [i for i, size in enumerate(actual.shape[:-1]) if size == other.sizes["query"]]
        actual = other.drop_inserted(actual, fitting[-1]) if fitting else actual
        other = other.without_insertion()
    shared, rows = shared_tokens(first, other), other.sizes["batch"]
    for side, axis in _SEQUENCES.items():
        ours, theirs = _by_token(expected, first, axis), _by_token(actual, other, axis)
        if ours is None or theirs is None or ours.shape[2] != theirs.shape[2]:
            continue
        cached, start = (other.past, other.past - first.past) if side == "main" else (0, 0)
        difference = np.abs(ours[start : start + len(theirs), :rows] - theirs)
        is_shared = shared[side][:, cached:].T[..., None]
        return float(np.nan_to_num(difference, nan=np.inf).max(initial=0, where=is_shared))
    # With no axis of tokens, as in an image encoder, the batch is outermost.
    if expected.size * rows != actual.size * first.sizes["batch"]:
        return 0
    ours, theirs = (np.sort(a.reshape(-1, actual.size // rows)[:rows]) for a in (expected, actual))
    whole_rows = shared["memory"].all(axis=1, keepdims=True)
    return float(np.abs(ours - theirs).max(initial=0, where=whole_rows))


def _by_token(array: Array, sample: Sample, axis: NamedAxis) -> Array | None:
    """As tokens by batch by the rest."""
    length, batch = sample.sizes[axis], sample.sizes["batch"]
    fitting = [index for index, size in enumerate(array.shape[:-1]) if size == length]
    if not fitting or array.size % (length * batch):
        return None
    return np.moveaxis(array.astype(np.float32), fitting[-1], 0).reshape(length, batch, -1)
