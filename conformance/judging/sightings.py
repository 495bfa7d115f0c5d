"""What a runtime gave on one input, set against what a fault would have given."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...reference.backward import Gradients
from ...reference.faults.fault import Fault
from ...reference.forward import Attention
from ...reference.linear import computation
from ...spec.dtypes import Array, Tensors
from ...spec.problem import Problem
from ...spec.store import Golden
from .compare import ratios

_ROUNDINGS_OF_EFFECT = 4
"""The bound is for the right values. What a fault adds to them is rounded about this often."""
_MOST_ERROR_LEFT = 0.45
"""Near the bound anything would fit, so a fault must also remove over half of the error."""
_FAINT = 1.5
"""Below this ratio, one of so many faults would fit the few wrong rows by chance."""
_PLAIN = 8
"""A fault that predicts errors of this many bounds must show."""
_GLIMPSED_SCORES, _GLIMPSED_ROWS, _GLIMPSED_COLUMNS = 2**12, 6, 8
_MANY_PRODUCTS = 2**22


class Guess(NamedTuple):
    fault: Fault
    setting: Any


class _Leeway(NamedTuple):
    """How far the outputs may lie from a fault's prediction."""

    bounds: float
    share_of_effect: float
    """Of the fault's own largest effect on the row."""


_ROUGH = _Leeway(bounds=3, share_of_effect=0.35)
"""A fault in the rounding depends on an order of operations that can only be guessed."""


def _exact_leeway(unit: float) -> _Leeway:
    """The wrong computation has other weights than the bound was made for, and rounds them too."""
    return _Leeway(bounds=1.5, share_of_effect=max(0.002, 16 * unit))


class Sighting:
    def __init__(self, problem: Problem, golden: Golden, got: Tensors) -> None:
        """`problem` is in the form that the runtime was given. `got` is at the golden's rows."""
        self.problem, self.golden, self.got = problem, golden, got
        self.over = {
            name: np.nan_to_num(ratios(golden, name, values), nan=np.inf)
            for name, values in got.items()
        }
        self.worst = max(float(over.max(initial=0)) for over in self.over.values())
        self.correct = computation(problem, golden.rows)

    @classmethod
    def of(cls, problem: Problem, golden: Golden, outputs: Tensors) -> "Sighting":
        rows = {name: golden.stored_rows(name, x).astype(np.float64) for name, x in outputs.items()}
        return cls(problem, golden, rows)

    def only(self, names: Sequence[str]) -> "Sighting":
        return Sighting(self.problem, self.golden, {name: self.got[name] for name in names})

    @property
    def is_blank(self) -> bool:
        """Zeros and NaN carry no trace of what made them, so many mechanisms would fit."""
        wrong = np.concatenate([self.got[name][over > 1] for name, over in self.over.items()])
        return not (np.isfinite(wrong) & (wrong != 0)).any()

    @cached_property
    def glimpse(self) -> "Sighting":
        """The worst few rows and columns of `out`, which rule out most faults at little cost."""
        form, sizes, golden = self.problem.form, self.problem.sizes, self.golden
        if form.block or form.grad or form.rule or not (over := self.over["out"]).max() > 1:
            return self
        count = min(_GLIMPSED_SCORES // (sizes.batch * sizes.heads * sizes.total), _GLIMPSED_ROWS)
        rows = np.sort(np.argsort(over.max(axis=(0, 1, 3)))[-max(count, 1) :])
        columns = np.sort(np.argsort(over[:, :, rows].max(axis=(0, 1, 2)))[-_GLIMPSED_COLUMNS:])
        if form.packed or form.quantised:
            columns = np.arange(sizes.value_size)
        values = {n: x[..., columns] for n, x in self.problem.tensors.items() if n in _VALUES}
        problem = replace(self.problem, tensors=self.problem.tensors | values)
        expected, bound, got = (
            {"out": each["out"][:, :, rows][..., columns]}
            for each in (golden.expected, golden.bound, self.got)
        )
        return Sighting(problem, Golden(golden.problem, golden.rows[rows], expected, bound), got)

    @np.errstate(all="ignore")
    def predicted(self, guesses: Sequence[Guess]) -> Tensors:
        """What an implementation with all of these faults returns."""
        is_linear = bool(self.problem.form.rule)
        forward = (
            computation(self.problem, self.golden.rows) if is_linear else _Reusing(self.correct)
        )
        backward = Gradients(forward) if self.problem.form.grad else None
        for fault, setting in guesses:
            fault.change(backward if fault.backward else forward, setting)
        outputs = self.golden.outputs
        return {
            name: getattr(backward if outputs[name].source == "backward" else forward, name)
            for name in self.got
        }

    @np.errstate(all="ignore")
    def would_show(self, guesses: Sequence[Guess]) -> bool:
        predicted = self.predicted(guesses)
        return any(not ratios(self.golden, n, x).max() < _PLAIN for n, x in predicted.items())

    def fits(self, guesses: Sequence[Guess], is_expected: bool = False) -> bool:
        """Whether these faults reproduce the outputs. One that was expected is no chance find."""
        if self.glimpse is not self:
            if self._is_large and any(guess.fault.rough for guess in guesses):
                # Rounding is slow to imitate, and all else is less wrong than the glimpse.
                return self.glimpse._reproduced_by(guesses, is_expected)
            misfits = self.glimpse.misfits(guesses)["out"]
            if misfits.against_leeway.max() > 4:  # Its few columns understate the fault's effect.
                return False
        return self._reproduced_by(guesses, is_expected)

    @property
    def _is_large(self) -> bool:
        return self.got["out"].size * self.problem.sizes.total > _MANY_PRODUCTS

    def _reproduced_by(self, guesses: Sequence[Guess], is_expected: bool) -> bool:
        left = before = 0.0
        for name, misfits in self.misfits(guesses).items():
            if misfits.against_leeway.max(initial=0) > 1:
                return False
            wrong = (self.over[name] > 1).any(self.golden.outputs[name].column_axes, keepdims=True)
            counted = wrong | (self.worst < _FAINT and not is_expected)
            left += float(((misfits.left * counted) ** 2).sum())
            before += float(((misfits.before * counted) ** 2).sum())
        return left <= _MOST_ERROR_LEFT**2 * before

    def share_left(self, guesses: Sequence[Guess]) -> float:
        """Of the errors, once these faults' effect is taken from them."""
        if not all(guess.fault.can_matter(self.correct) for guess in guesses):
            return 1.0
        misfits = self.misfits(guesses).values()
        if any(np.isinf(each.against_leeway).any() for each in misfits):
            return 1.0
        left = sum(float((each.left**2).sum()) for each in misfits)
        before = sum(float((each.before**2).sum()) for each in misfits)
        return min(math.sqrt(left / (before + 1)), 1.0)

    def rows_explained(self, guess: Guess) -> int:
        """The wrong rows of `out` that this fault alone reproduces."""
        misfits = self.misfits([guess])["out"]
        fitting = (misfits.against_leeway <= 1) & (misfits.left <= np.maximum(misfits.before, 1))
        is_cured = misfits.left.max(axis=-1) < _MOST_ERROR_LEFT * misfits.before.max(axis=-1)
        is_blank = ~np.isfinite(self.got["out"]).all(axis=-1)
        is_wrong = self.over["out"].max(axis=-1) > _PLAIN
        return int((fitting.all(axis=-1) & (is_cured | is_blank) & is_wrong).sum())

    @np.errstate(all="ignore")
    def misfits(self, guesses: Sequence[Guess]) -> dict[str, "_Misfits"]:
        unit, found = self.problem.precision.operand_unit, {}
        is_rough = any(guess.fault.rough for guess in guesses)
        leeway = _ROUGH if is_rough else _exact_leeway(unit)
        for name, predicted in self.predicted(guesses).items():
            got, expected = self.got[name], self.golden.expected[name]
            finite = np.isfinite(got) & np.isfinite(expected)
            error, change = np.where(finite, got - expected, 0), predicted - expected
            change = np.where(finite & np.isfinite(change), change, 0)
            effect = abs(change).max(axis=self.golden.outputs[name].column_axes, keepdims=True)
            rounding = self.golden.bound[name] + _ROUNDINGS_OF_EFFECT * unit * effect + 1e-100
            left = abs(error - change)
            against = left / (leeway.bounds * rounding + leeway.share_of_effect * effect)
            against[np.isfinite(got) != np.isfinite(predicted)] = np.inf
            found[name] = _Misfits(against, left / rounding, abs(error) / rounding)
        return found


class _Misfits(NamedTuple):
    against_leeway: Array
    """Past 1, the prediction is not the output."""
    left: Array
    before: Array
    """The errors with and without the prediction, in roundings."""


_VALUES = ("v", "past_value")
_BEFORE_THE_HEADS = frozenset(
    {"inputs", "form", "pairs", "after", "shared", "present_key", "present_value"}
)


class _Reusing(Attention):
    """A fault leaves most steps as they are. The dear ones are taken from the correct result."""

    def __init__(self, correct: Attention) -> None:
        super().__init__(correct.problem, correct.rows, correct.inputs)
        vars(self).update(_correct=correct, _assigned=set())

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).get("_assigned", set()).add(name)
        super().__setattr__(name, value)

    def _step(self, name: str, *sources: str) -> Any:
        if vars(self)["_assigned"].isdisjoint({*_BEFORE_THE_HEADS, *sources}):
            return getattr(vars(self)["_correct"], name)
        return getattr(Attention, name).func(self)

    @cached_property
    def k(self) -> Any:
        return self._step("k")

    @cached_property
    def v(self) -> Any:
        return self._step("v")

    @cached_property
    def scores(self) -> Any:
        return self._step("scores", "queries", "q", "k", "scale", "exponents")
