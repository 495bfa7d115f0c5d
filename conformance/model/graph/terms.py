"""What joins a site's scores besides Q and K, and which keys each such term hides."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array

Arrays = Mapping[ir.Value, Array]
HIDING_FILL = -1e3
"""A score that is lowered this far gets no weight, unless the others are huge."""


def _no_keys() -> Array:
    return np.zeros((), bool)


@dataclass(frozen=True)
class Hiding:
    hidden: Array = field(default_factory=_no_keys)
    """The keys that are really hidden. It broadcasts against the scores."""
    marked: Array = field(default_factory=_no_keys)
    """The same, with the keys that are merely lowered."""
    fill: float | None = None
    """What a hidden key's score is set to, or has added to it."""
    by_length: bool = False
    """Whether the site is told a length for each row in place of a mask."""

    def joined(self, other: "Hiding") -> "Hiding":
        fills = [fill for fill in (self.fill, other.fill) if fill is not None]
        by_length = self.by_length or other.by_length
        both = replace(self, fill=min(fills, default=None), by_length=by_length)
        sizes = zip(self.hidden.shape[::-1], other.hidden.shape[::-1], strict=False)
        if not all(mine == theirs or 1 in (mine, theirs) for mine, theirs in sizes):
            return both  # The scores were reshaped between the two.
        return replace(both, hidden=self.hidden | other.hidden, marked=self.marked | other.marked)


@dataclass(frozen=True, eq=False)
class Term:
    """As it stands it hides nothing, like a divisor or a new shape."""

    value: ir.Value

    def hiding(self, arrays: Arrays) -> Hiding:
        """`arrays` are from one evaluation, and hold this term's value."""
        return Hiding()


class Factor(Term):
    """It multiplies the scores or the weights."""

    def hiding(self, arrays: Arrays) -> Hiding:
        return _by_zeros(arrays[self.value])


@dataclass(frozen=True, eq=False)
class Bias(Term):
    """It is added to the scores. In a fused operator it may be a boolean mask."""

    is_subtracted: bool = False

    def hiding(self, arrays: Arrays) -> Hiding:
        array = arrays[self.value]
        if array.dtype.kind != "f":
            return _by_zeros(array)
        return _by_lowering(-array if self.is_subtracted else array)


class Replacement(Term):
    """It takes the place of the scores that a `Choice` hides."""

    def hiding(self, arrays: Arrays) -> Hiding:
        array = arrays[self.value]
        if array.dtype.kind != "f":
            return Hiding()
        if array.size == 1 and array.item() < 0:
            return Hiding(fill=float(array.item()))
        return _by_lowering(array)


@dataclass(frozen=True, eq=False)
class Choice(Term):
    """A condition that picks between the scores and a replacement."""

    replacement: ir.Value
    true_keeps: bool
    is_after_softmax: bool

    def hiding(self, arrays: Arrays) -> Hiding:
        condition = arrays[self.value]
        if condition.size <= 1:
            return Hiding()
        marked = ~condition if self.true_keeps else condition
        lowest = arrays.get(self.replacement, np.zeros(())).min()
        return Hiding(marked & (self.is_after_softmax or bool(lowest <= HIDING_FILL)), marked)


class Lengths(Term):
    """The number of keys in each row."""

    def hiding(self, arrays: Arrays) -> Hiding:
        return Hiding(by_length=True)


@dataclass(frozen=True, eq=False)
class KeyMask(Term):
    """ONNX Runtime's `mask_index`: lengths if it has one axis, or else 0 for a hidden key."""

    fill: float

    def hiding(self, arrays: Arrays) -> Hiding:
        array = arrays[self.value]
        if array.ndim <= 1:
            return Hiding(fill=self.fill, by_length=True)
        per_key = array[:, None, None] if array.ndim == 2 else array
        return replace(_by_zeros(per_key), fill=self.fill)


def _by_zeros(array: Array) -> Hiding:
    return Hiding(array == 0, array == 0) if array.size > 1 else Hiding()


def _by_lowering(array: Array) -> Hiding:
    if array.size <= 1:
        return Hiding()
    hidden = array <= HIDING_FILL
    low, high = array == array.min(), array == array.max()
    # A bias of just two values is a mask, however weak. One of many values encodes positions.
    marked = hidden | (low & ~high & (low | high).all())
    fill = float(array.min()) if array.min() < 0 and marked.any() else None
    return Hiding(hidden, marked, fill)
