"""Which known faults explain wrong outputs. A fault is named only if it reproduces them."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...reference.faults import FAULTS
from ...reference.faults.fault import Fault, empty_rows
from ...reference.forward import Attention
from ...spec.dtypes import PRECISIONS, Array, Tensors
from ...spec.problem import Problem
from ...spec.store import Golden
from .compare import ratios

_SCREENED_ROWS = 6
_FAINT = 1.5
_BY_ROW = ("out", "weights")


class Evidence:
    """Wrong outputs, ready to be set against what each fault would have returned."""

    def __init__(self, problem: Problem, golden: Golden, outputs: Tensors) -> None:
        self.problem, self.golden = problem, golden
        self.got = {n: golden.stored_rows(n, x).astype(np.float64) for n, x in outputs.items()}
        self.over = {
            name: np.nan_to_num(ratios(got, golden.expected[name], golden.bound[name]), nan=np.inf)
            for name, got in self.got.items()
        }
        self.inputs = Attention(problem).inputs
        # Most faults are ruled out by the few worst rows, at a fraction of the cost.
        self.stages: list[Any] = [slice(None)]
        if golden.rows.size > 2 * _SCREENED_ROWS and not problem.form.grad:
            over = self.over["out"]
            by_row = over.max(axis=(*range(over.ndim - 2), -1))
            self.stages.insert(0, np.sort(np.argsort(by_row)[-_SCREENED_ROWS:]))

    @np.errstate(all="ignore")
    def explanations(self, suspects: Iterable[str] = ()) -> list[tuple[Fault, Any]]:
        """The faults that fit, each with its setting. A suspect that fits ends the search."""
        for name in suspects:
            if name in FAULTS and (found := list(self._fits(FAULTS[name]))):
                return found
        # Among so many faults, one would fit a few rows just past the bound by chance.
        faint = max(over.max() for over in self.over.values()) < _FAINT
        found = [found for fault in FAULTS.values() for found in self._fits(fault, faint)]
        return found + [(FAULTS["computed-narrow"], name) for name in self._passed_through()]

    def _passed_through(self) -> Iterator[str]:
        """A narrower type that holds every output exactly, and whose rounding explains the errors.

        Which steps were rounded need not be known for this, so it covers any autocast.
        """
        got, unit = self.got["out"], self.problem.precision.operand_unit
        for name in ("bfloat16", "float16"):
            narrow = PRECISIONS[name]
            if narrow.unit > unit and np.unique(got).size > 8 and (narrow.round(got) == got).all():
                if self.over["out"].max() <= 2 * narrow.unit / unit:
                    yield name
                return

    def _fresh(self, rows: Any) -> Attention:
        return Attention(self.problem, self.golden.rows[rows], self.inputs)

    def _fits(self, fault: Fault, every_row: bool = False) -> Iterator[tuple[Fault, Any]]:
        first = self.stages[0]
        if not (fault.recognisable and fault.when(correct := self._fresh(first))):
            return
        settings = list(fault.settings)
        if fault.fit and np.isfinite(got := self.got["out"][..., first, :]).all():
            settings = [*fault.fit(correct, got), *settings[1:]]
        for setting in settings:
            if all(self._reproduces(fault, setting, rows, every_row) for rows in self.stages):
                yield fault, setting
                return

    def _reproduces(self, fault: Fault, setting: Any, rows: Any, every_row: bool) -> bool:
        unit = self.problem.precision.operand_unit
        # What a fault may leave unexplained, as a share of its own effect on the row.
        slack = 0.35 if fault.rough else max(0.02, 16 * unit)
        left = before = 0.0
        for name, predicted in fault.outputs(self._fresh(rows), setting).items():
            at = (..., rows if name in _BY_ROW else slice(None), slice(None))
            got, expected = self.got[name][at], self.golden.expected[name][at]
            finite = np.isfinite(got)
            if (finite != np.isfinite(predicted)).any():
                return False
            if not finite.all():
                got, predicted = (
                    np.where(finite, got, expected),
                    np.where(finite, predicted, expected),
                )
            effect = abs(predicted - expected).max(axis=-1, keepdims=True)
            rounding = self.golden.bound[name][at] + 4 * unit * effect + 1e-100
            residual = abs(got - predicted)
            if (residual > (3 if fault.rough else 1.5) * rounding + slack * effect).any():
                return False
            # Near the bound anything would fit, so the fault must also remove most of the error.
            wrong = (self.over[name][at] > 1).any(axis=-1, keepdims=True) | every_row
            left += float(((residual / rounding * wrong) ** 2).sum())
            before += float((((got - expected) / rounding * wrong) ** 2).sum())
        return left <= 0.45**2 * before

    @property
    def only_in_empty_rows(self) -> bool:
        wrong = {name: over > 1 for name, over in self.over.items() if (over > 1).any()}
        if self.problem.form.block or wrong.keys() - _BY_ROW:
            return False
        empty = empty_rows(self._fresh(slice(None)))
        return not any((where & ~empty).any() for where in wrong.values())

    @np.errstate(all="ignore")
    def describe(self, name: str) -> str:
        """Where the errors lie, for when no fault fits."""
        over = self.over[name]
        wrong = over > 1
        axes = (
            ("batch items", "heads", "rows", "columns")
            if wrong.ndim == 4
            else ("batch items", "rows", "columns")
        )
        places = []
        for axis, label in enumerate(axes):
            hit = np.flatnonzero(wrong.any(axis=tuple(a for a in range(wrong.ndim) if a != axis)))
            if hit.size < wrong.shape[axis]:
                numbers = self.golden.rows[hit] if label == "rows" and name in _BY_ROW else hit
                places.append(f"{label} {_listed(numbers)}")
        text = f"{int(wrong.sum())} of {wrong.size} elements of {name} are wrong, "
        text += f"in {'; '.join(places)}" if places else "all over"
        typical = float(np.median(over)) * self.problem.precision.operand_unit
        for narrow in ("float16", "bfloat16"):
            unit = PRECISIONS[narrow].unit
            if self.problem.dtype == "float32" and unit / 200 < typical < unit / 8:
                return f"{text}; they are about the size of {narrow} rounding"
        return text


def _listed(numbers: Array) -> str:
    if numbers.size > 2 and numbers[-1] - numbers[0] == numbers.size - 1:
        return f"{numbers[0]} to {numbers[-1]}"
    return ", ".join(map(str, numbers[:6])) + (", ..." if numbers.size > 6 else "")
