"""Which known faults explain wrong outputs. A fault is named only if it reproduces them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...reference.faults import FAULTS
from ...reference.faults.fault import Fault, empty_rows
from ...reference.forward import Attention
from ...spec.dtypes import PRECISIONS, Array, Tensors
from ...spec.problem import Problem
from ...spec.store import Golden
from .compare import ratios

Rows = Array | slice
_ALL_ROWS = slice(None)
_SCREENED_ROWS = 6
"""Most faults are ruled out by this many of the worst rows, at a fraction of the cost."""
_FAINT = 1.5
"""Below this ratio, one of so many faults would fit the few wrong rows by chance."""
_ROUNDINGS_OF_EFFECT = 4
"""The bound is for the right values. What a fault adds to them is rounded about this often."""
_MOST_ERROR_LEFT = 0.45
"""Near the bound anything would fit, so a fault must also remove over half of the error."""
_FEWEST_VALUES = 8
"""So few different values, such as zeros and ones, fit a narrow type by chance."""
_NARROW_ROUNDINGS = 2
"""A pass through a narrow type rounds the operands and the result."""


class _Leeway(NamedTuple):
    """How far the outputs may lie from a fault's prediction."""

    bounds: float
    share_of_effect: float
    """Of the fault's own largest effect on the row."""


_ROUGH = _Leeway(bounds=3, share_of_effect=0.35)
"""A fault in the rounding depends on an order of operations that can only be guessed."""


def _exact_leeway(unit: float) -> _Leeway:
    """The wrong computation has other weights than the bound was made for, and rounds them too."""
    return _Leeway(bounds=1.5, share_of_effect=max(0.02, 16 * unit))


class Evidence:
    """Wrong outputs, ready to be set against what each fault would have returned."""

    def __init__(self, problem: Problem, golden: Golden, outputs: Tensors) -> None:
        self.problem, self.golden = problem, golden
        self.got = {n: golden.stored_rows(n, x).astype(np.float64) for n, x in outputs.items()}
        self.over = {
            name: np.nan_to_num(ratios(golden, name, got), nan=np.inf)
            for name, got in self.got.items()
        }
        self._inputs = Attention(problem).inputs
        self._stages: list[Rows] = [_ALL_ROWS]
        if golden.rows.size > 2 * _SCREENED_ROWS and not problem.form.grad:
            over = self.over["out"]
            by_row = over.max(axis=(*range(over.ndim - 2), -1))
            self._stages.insert(0, np.sort(np.argsort(by_row)[-_SCREENED_ROWS:]))

    @np.errstate(all="ignore")
    def explanations(self, suspects: Iterable[str] = ()) -> list[tuple[Fault, Any]]:
        """The faults that fit, each with its setting. A suspect that fits ends the search."""
        for name in suspects:
            if name in FAULTS and (found := list(self._fits(FAULTS[name]))):
                return found
        faint = max(over.max() for over in self.over.values()) < _FAINT
        found = [found for fault in FAULTS.values() for found in self._fits(fault, faint)]
        return found + [(FAULTS["computed-narrow"], name) for name in self._passed_through()]

    @property
    def only_in_empty_rows(self) -> bool:
        wrong = {name: over > 1 for name, over in self.over.items() if (over > 1).any()}
        outputs = self.golden.outputs
        if self.problem.form.block or any(outputs[name].source != "rows" for name in wrong):
            return False
        empty = empty_rows(self._fresh(_ALL_ROWS))
        rows = (np.any(at, axis=outputs[name].column_axes) for name, at in wrong.items())
        return not any((wrong_rows & ~empty[..., 0]).any() for wrong_rows in rows)

    def _passed_through(self) -> Iterator[str]:
        """A narrower type that holds every output exactly, and whose rounding explains the errors.

        Which steps were rounded need not be known for this, so it covers any autocast.
        """
        got, unit = self.got["out"], self.problem.precision.operand_unit
        if np.unique(got).size <= _FEWEST_VALUES:
            return
        for narrow in (PRECISIONS["bfloat16"], PRECISIONS["float16"]):
            if narrow.unit > unit and (narrow.round(got) == got).all():
                if self.over["out"].max() <= _NARROW_ROUNDINGS * narrow.unit / unit:
                    yield narrow.name
                return

    def _fresh(self, rows: Rows) -> Attention:
        return Attention(self.problem, self.golden.rows[rows], self._inputs)

    def _fits(self, fault: Fault, every_row: bool = False) -> Iterator[tuple[Fault, Any]]:
        """The fault with the first of its settings that reproduces the outputs, if one does."""
        correct = self._fresh(self._stages[0])
        if not (fault.recognisable and fault.when(correct)):
            return
        settings = list(fault.settings)
        got = self.golden.outputs["out"].at_rows(self.got["out"], self._stages[0])
        if fault.fit and np.isfinite(got).all():
            settings = [*fault.fit(correct, got), *settings[1:]]
        for setting in settings:
            if all(self._reproduces(fault, setting, rows, every_row) for rows in self._stages):
                yield fault, setting
                return

    def _reproduces(self, fault: Fault, setting: Any, rows: Rows, every_row: bool) -> bool:
        """`every_row` weighs the fit on the rows that are within the bound too."""
        golden, unit = self.golden, self.problem.precision.operand_unit
        leeway = _ROUGH if fault.rough else _exact_leeway(unit)
        squares_left = squares_before = 0.0
        for name, predicted in fault.outputs(self._fresh(rows), setting).items():
            output = golden.outputs[name]
            whole = (self.got[name], golden.expected[name], golden.bound[name], self.over[name])
            got, expected, bound, over = (output.at_rows(each, rows) for each in whole)
            finite = np.isfinite(got)
            if (finite != np.isfinite(predicted)).any():
                return False
            error, change = got - expected, predicted - expected
            if not finite.all():
                error, change = np.where(finite, error, 0), np.where(finite, change, 0)
            effect = abs(change).max(axis=output.column_axes, keepdims=True)
            rounding = bound + _ROUNDINGS_OF_EFFECT * unit * effect + 1e-100
            left = abs(error - change)
            if (left > leeway.bounds * rounding + leeway.share_of_effect * effect).any():
                return False
            counted = (over > 1).any(axis=output.column_axes, keepdims=True) | every_row
            squares_left += float(((left / rounding * counted) ** 2).sum())
            squares_before += float(((error / rounding * counted) ** 2).sum())
        return squares_left <= _MOST_ERROR_LEFT**2 * squares_before
