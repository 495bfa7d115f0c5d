"""A check's inputs, and the outputs that it must give."""

from functools import cache, lru_cache

import numpy as np

from ...reference.bound import expected_and_bound
from ...spec.cases import CASES
from ...spec.dtypes import Tensors
from ...spec.problem import Form, Problem
from ...spec.store import Golden, GoldenError, GoldenStore
from ...spec.visibility import restate
from ..errors import UsageError
from .checks import Check

_STORE = GoldenStore()
restated = lru_cache(maxsize=2048)(restate)


def golden_for(check: Check) -> Golden:
    if check.problem:
        return fresh_golden(check.problem)
    return stored_golden(check.case, check.place.dtype)


@cache
def stored_golden(case: str, dtype: str) -> Golden:
    try:
        return _STORE.load(CASES[case], dtype)
    except GoldenError as error:
        raise UsageError(
            f"{error}. Reinstall attncheck, or run `attncheck golden regen`."
        ) from None


def fresh_golden(problem: Problem) -> Golden:
    """A golden for inputs that have no file."""
    return Golden(problem, np.arange(problem.sizes.queries), *expected_and_bound(problem))


def feed_for(problem: Problem, form: Form) -> Tensors:
    """The inputs as a graph of this form takes them."""
    tensors = restated(problem, form).tensors
    return {name: tensors[name] for name in form.inputs}
