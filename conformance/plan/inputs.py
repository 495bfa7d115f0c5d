"""A check's inputs, and the outputs that it must give."""

from functools import cache, lru_cache

import numpy as np

from ...reference.shortcut import quick_expected_and_bound
from ...spec.cases import CASES
from ...spec.catalogue import case_named
from ...spec.dtypes import Array, Tensors
from ...spec.problem import Form, Problem
from ...spec.store import Golden, GoldenError, GoldenStore
from ...spec.visibility import restate
from ..errors import UsageError
from .checks import Check

_STORE = GoldenStore()
_SMALL, _GENERATED_KEPT = 2**12, 8
_restated = lru_cache(maxsize=2048)(restate)


def restated(problem: Problem, form: Form) -> Problem:
    """Those of the stored goldens recur on every route and variant."""
    is_small = problem.tensors.get("k", np.zeros(0)).size < _SMALL
    return _restated(problem, form) if is_small else restate(problem, form)


def problem_for(check: Check) -> Problem:
    if check.problem:
        return check.problem
    if check.case in CASES:
        return stored_golden(check.case, check.place.dtype).problem
    return _generated_problem(check.case, check.place.dtype)


def golden_for(check: Check) -> Golden:
    if check.problem:
        return fresh_golden(check.problem)
    if check.case in CASES:
        return stored_golden(check.case, check.place.dtype)
    return _generated_golden(check.case, check.place.dtype)


@lru_cache(_GENERATED_KEPT)
def _generated_problem(case: str, dtype: str) -> Problem:
    return case_named(case).problem(dtype)


@lru_cache(_GENERATED_KEPT)
def _generated_golden(case: str, dtype: str) -> Golden:
    return fresh_golden(_generated_problem(case, dtype), case_named(case).rows)


@cache
def stored_golden(case: str, dtype: str) -> Golden:
    try:
        return _STORE.load(CASES[case], dtype)
    except GoldenError as error:
        raise UsageError(
            f"{error}. Reinstall attncheck, or run `attncheck golden regen`."
        ) from None


def fresh_golden(problem: Problem, rows: Array | None = None) -> Golden:
    """A golden for inputs that have no file."""
    rows = np.arange(problem.sizes.queries) if rows is None else rows
    return Golden(problem, rows, *quick_expected_and_bound(problem, rows))


def feed_for(problem: Problem, form: Form) -> Tensors:
    """The inputs as a graph of this form takes them."""
    tensors = restated(problem, form).tensors
    return {name: tensors[name] for name in form.inputs}
