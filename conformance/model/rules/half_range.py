"""The fewest nodes in float32 with which no loss of range changes the outputs."""

from bisect import bisect_left
from functools import partial

import ml_dtypes
import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from ..evaluate.instructions import Half
from ..evaluate.noise import stored_in_half
from ..findings import causes
from ..findings.changes import ALL_INPUTS, Change
from ..graph.walking import name_of, subgraphs
from ..scenarios.samples import Sample
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .widening import widen

_MOST_SAMPLES = 3
_ROOM = 4
"""A value that comes within this factor of the largest number may pass it on other inputs."""


def _plan(subject: Subject) -> list[Edit]:
    if not subject.oracle.is_half:
        raise NoRepair("the graph has no half type")
    return [partial(_keep_wide, subject)]


def _keep_wide(subject: Subject) -> Change:
    wide: set[ir.Node] = set()
    for sample in (subject.samples[0], *subject.failing[:_MOST_SAMPLES]):
        wide |= _Search(subject, sample).nodes_to_widen(wide)
    if not wide:
        raise NoRepair("no single node's loss of range changes the outputs")
    first = next(node for node in subject.network.nodes if node in wide)
    widen(subject, wide)
    text = (
        f"{len(wide)} of {len(subject.network.nodes)} nodes are in float32, from {name_of(first)}"
    )
    return Change(text, ALL_INPUTS)


class _Search:
    """On one sample, with the half type's range emulated."""

    def __init__(self, subject: Subject, sample: Sample) -> None:
        self._oracle, self._sample = subject.oracle, sample
        self._overflowing: set[ir.Node] = set()
        self._near_the_top: set[ir.Node] = set()
        self._losing: list[ir.Node] = []
        self._oracle.evaluate(sample, self._watch)

    def _watch(self, node: ir.Node, array: Array, half: Half) -> Array:
        if half is not None and array.size:
            limits, sizes = ml_dtypes.finfo(half), np.abs(array[np.isfinite(array)])
            largest = sizes.max(initial=0)
            if largest > float(limits.max) / _ROOM:
                self._near_the_top.add(node)
            if largest > float(limits.max):
                self._overflowing.add(node)
            if node in self._overflowing or ((sizes > 0) & (sizes < float(limits.tiny))).any():
                self._losing.append(node)
        return array

    def nodes_to_widen(self, known: set[ir.Node]) -> set[ir.Node]:
        """Most losses are harmless. Each round finds the first that is not."""
        wide = set(known)
        while (left := [n for n in self._losing if n not in wide]) and self._is_wrong(left):
            count = bisect_left(
                range(len(left)), True, key=lambda at: self._is_wrong(left[: at + 1])
            )
            wide |= self._until_it_fits(left[min(count, len(left) - 1)])
        return wide

    def _is_wrong(self, narrow: list[ir.Node]) -> bool:
        seen = self._oracle.emulate(self._sample, stored_in_half(self._oracle.stepper, set(narrow)))
        return bool(seen.flaw) or self._oracle.tolerance(self._sample).is_exceeded(seen.gaps)

    def _until_it_fits(self, start: ir.Node) -> set[ir.Node]:
        """A value that does not fit stays wide until some node brings it back into range."""
        goes_on = self._near_the_top if start in self._overflowing else set(self._losing)
        found, waiting = {start}, [start]
        while waiting:
            for node in waiting.pop().successors():
                if node not in found and not subgraphs(node):
                    found.add(node)
                    if node in goes_on:
                        waiting.append(node)
        return found


RULE = Rule((causes.FLOAT16_OVERFLOW, causes.FLOAT16_UNDERFLOW), _plan)
