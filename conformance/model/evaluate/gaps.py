"""How far two sets of outputs lie apart on the tokens that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....spec.dtypes import Array, Tensors
from ..interface.signature import Output, Signature
from ..scenarios.samples import Sample, Tokens, shared_tokens
from ..scenarios.tables import spread
from .values import Profiles, comparable, profiles

_FEATURES = 16
"""A last axis of this size or more is long enough for its mean to be no accident."""


class Answer(NamedTuple):
    sample: Sample
    outputs: Tensors


@dataclass(frozen=True)
class Gap:
    """The differences in one output. Places are those of the expected array."""

    output: str
    size: float
    """The largest."""
    index: tuple[int, ...]
    row: int
    """In the batch, of the largest."""
    sample: Sample
    """The one whose outputs were compared with the expected ones."""
    loss: float
    """The norm of the differences over that of the values. For labels, the share that differ."""
    compared: int
    """The number of elements."""


@dataclass(frozen=True)
class ValueGap(Gap):
    profiles: Profiles = ()
    """Empty if nothing differs."""


@dataclass(frozen=True)
class LabelGap(Gap):
    differs: Array


def live_outputs(signature: Signature, sample: Sample, ports: Iterable[Output]) -> list[Output]:
    """A merged decoder computes the cache of cross-attention only on its first step."""
    stale = {port.present for port in signature.having("cache", side="memory") if sample.past}
    return [port for port in ports if port.name not in stale]


def gaps(
    ports: Sequence[Output], expected: Answer, actual: Answer, on_padding: bool = False
) -> list[Gap]:
    """One for each of these outputs that has something to compare."""
    as_run = actual.sample
    if as_run.inserted:
        actual = _without_insertion(ports, actual)
    shared = shared_tokens(expected.sample, actual.sample)
    overlaps = (_Overlap(port, expected, actual, shared, on_padding) for port in ports)
    return [replace(each.gap(), sample=as_run) for each in overlaps if not each.is_empty]


def paired_elements(port: Output, expected: Answer, actual: Answer) -> tuple[Array, Array]:
    """The flat indexes of the elements that are compared, in each answer.

    There are none for a padded row in which it is not known where the real tokens lie.
    """

    def numbered(answer: Answer) -> Answer:
        array = answer.outputs[port.name]
        return Answer(answer.sample, {port.name: np.arange(array.size).reshape(array.shape)})

    expected, actual = numbered(expected), numbered(actual)
    if actual.sample.inserted:
        actual = _without_insertion([port], actual)
    shared = shared_tokens(expected.sample, actual.sample)
    both = _Overlap(port, expected, actual, shared, on_padding=False)
    ours, theirs = both.expected[*both.ours], both.actual[*both.theirs]
    judged = np.broadcast_to(both.judged & (not both.padded_rows.size), ours.shape)
    return ours[judged], theirs[judged]


def _without_insertion(ports: Sequence[Output], answer: Answer) -> Answer:
    sample, outputs = answer.sample, dict(answer.outputs)
    for port in ports:
        if port.token_axis is not None and port.side == "main":
            outputs[port.name] = sample.drop_inserted(outputs[port.name], port.token_axis)
    return Answer(sample.without_insertion(), outputs)


class _Overlap:
    """The part of one output that two answers have in common."""

    def __init__(
        self, port: Output, expected: Answer, actual: Answer, shared: Tokens, on_padding: bool
    ) -> None:
        self.port, self.sample = port, actual.sample
        self.expected, self.actual = expected.outputs[port.name], actual.outputs[port.name]
        self.batch_axis, self.padded_rows = port.index_of("batch"), np.zeros(0, int)
        shapes = zip(self.expected.shape, self.actual.shape, strict=True)
        self.ours = [slice(0, min(sizes)) for sizes in shapes]
        if self.batch_axis is not None:
            self.ours[self.batch_axis] = slice(0, actual.sample.sizes["batch"])
        self.theirs = list(self.ours)

        if port.token_axis is not None:
            table = self._align_tokens(port.token_axis, expected.sample, shared[port.side])
        else:
            table = self._rows(shared, on_padding)
            if self.batch_axis is None:  # It may depend on every row.
                has_every_row = len(table) == expected.sample.sizes["batch"]
                table = np.array([[table.all() and has_every_row]])
        self.judged = spread(port, ~table if on_padding else table, port.token_axis)

    @property
    def is_empty(self) -> bool:
        return not (self.judged.any() and self.expected.size and self.actual.size)

    def gap(self) -> Gap:
        difference = self._difference()
        for row in self.padded_rows:
            _keep_quietest_slice(np.moveaxis(difference, self.batch_axis or 0, 0)[row, ...])
        worst = np.unravel_index(difference.argmax(), difference.shape)
        size = float(difference[worst])
        index = tuple(int(at + part.start) for at, part in zip(worst, self.ours, strict=True))
        row = 0 if self.batch_axis is None else index[self.batch_axis]
        compared = int(self.judged.sum()) * (difference.size // self.judged.size)
        found = (self.port.name, size, index, row, self.sample)
        if self.port.holds_labels:
            share = float(difference.sum()) / compared
            return LabelGap(*found, share, compared, self._in_place(difference) > 0)
        if not size:
            return ValueGap(*found, 0.0, compared)
        return ValueGap(*found, self._loss(), compared, profiles(self._in_place(difference)))

    def _loss(self) -> float:
        parts = self.expected[*self.ours], self.actual[*self.theirs]
        expected, actual = (np.where(self.judged, comparable(self.port, x), 0) for x in parts)
        if len(self.padded_rows):  # It is not known where their real tokens lie.
            rows = (slice(None),) * (self.batch_axis or 0) + (self.padded_rows,)
            actual[rows] = expected[rows]
        with np.errstate(all="ignore"):
            # Logits mean the same whatever their offset, and rounding moves that the most.
            if expected.shape[-1:] >= (_FEATURES,):
                expected, actual = (x - x.mean(axis=-1, keepdims=True) for x in (expected, actual))
            loss = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        return float(loss) if loss >= 0 else np.inf

    def _align_tokens(self, axis: int, expected: Sample, shared: Array) -> Array:
        """An output holds the last so many tokens: a step's own, or those of the cache too."""
        our_end, their_end = (s.real[self.port.side].shape[1] for s in (expected, self.sample))
        our_start = our_end - self.expected.shape[axis]
        their_start = their_end - self.actual.shape[axis]
        start, stop = max(0, our_start, their_start), min(our_end, their_end)
        self.ours[axis] = slice(start - our_start, stop - our_start)
        self.theirs[axis] = slice(start - their_start, stop - their_start)
        return shared[:, start:stop]

    def _rows(self, shared: Tokens, on_padding: bool) -> Array:
        """A table of one column, for an output with no axis of tokens."""
        if self.port.layout == "pooled":
            return np.array(shared[self.port.side].any(axis=1, keepdims=True))
        whole = np.array(np.hstack(list(shared.values())).all(axis=1, keepdims=True))
        if self.batch_axis is None or self.expected.shape != self.actual.shape or on_padding:
            return whole
        self.padded_rows = np.flatnonzero(shared["main"].any(axis=1) & ~whole[:, 0])
        whole[self.padded_rows] = True
        return whole

    def _difference(self) -> Array:
        """Zero where nothing is judged, and one where two labels differ."""
        expected, actual = self.expected[*self.ours], self.actual[*self.theirs]
        if self.port.holds_labels:
            return np.array(self.judged & (expected != actual), np.float32)
        expected, actual = comparable(self.port, expected), comparable(self.port, actual)
        with np.errstate(all="ignore"):
            distance = np.abs(expected - actual)
        difference = np.where(self.judged & (expected != actual), distance, 0)
        difference[np.isnan(difference)] = np.inf
        return difference

    def _in_place(self, difference: Array) -> Array:
        if difference.shape == self.expected.shape:
            return difference
        whole = np.zeros(self.expected.shape, np.float32)
        whole[*self.ours] = difference
        return whole


def _keep_quietest_slice(difference: Array) -> None:
    """It is not known where a padded row's real tokens lie, but some slice must hold one."""
    for axis in range(difference.ndim):
        slices = np.moveaxis(difference, axis, 0)
        quietest = slices.reshape(len(slices), -1).max(axis=1).min()
        np.minimum(difference, quietest, out=difference)
