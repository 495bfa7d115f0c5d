"""Make a failure's inputs smaller while its cause stays the same."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ...spec.problem import Problem
from ..plan.checks import Check, with_problem
from ..results.result import Result
from ..results.severity import gist

_MOST_ATTEMPTS = 150


def shrink(check: Check, failure: Result, run: Callable[[Check], Result]) -> tuple[Check, Result]:
    assert check.problem
    original, attempts = failure, 0
    for axes in _free_axes(check.problem):
        smaller = _smaller(check, axes)
        while (candidate := next(smaller, None)) and attempts < _MOST_ATTEMPTS:
            attempts += 1
            if _same_failure(original, result := run(candidate)):
                check, failure, smaller = candidate, result, _smaller(candidate, axes)
    return check, failure


def _same_failure(original: Result, result: Result) -> bool:
    if not result.failed or result.cause != original.cause:
        return False
    if original.compared:
        # On inputs that are too small, other faults would explain the outputs as well.
        return set(result.also_fits) <= set(original.also_fits)
    return _first_line(result) == _first_line(original)


def _first_line(result: Result) -> str:
    return gist((result.detail or "").partition("\n")[0])


def _free_axes(problem: Problem) -> list[tuple[str, ...]]:
    """The axes that can be cut, alone or in step."""
    form, sizes = problem.form, problem.sizes
    axes: list[tuple[str, ...]] = [("batch",)]
    if form.rule or form.performer:
        return [*axes, ("queries", "keys")] if sizes.queries == sizes.keys else axes
    if not form.block and sizes.heads == sizes.kv_heads:
        axes.append(("heads", "kv_heads"))
    keys_are_free = form.cache != "static" and "M" not in form.mask_axes
    if sizes.queries == sizes.keys and keys_are_free:
        axes.append(("queries", "keys"))
    if form.block != "self" and not form.rope and not form.ragged:
        axes.append(("queries",))
        if keys_are_free:
            axes.append(("keys",))
    if not (form.block or form.rope or form.quantised):
        same = sizes.head_size == sizes.value_size
        axes += [("head_size", "value_size")] if same else [("value_size",), ("head_size",)]
    return axes


def _smaller(check: Check, axes: tuple[str, ...]) -> Iterator[Check]:
    assert check.problem
    size = check.problem.sizes.of(axes[0])
    half, quarter = (size + 1) // 2, size // 4
    spans = [(0, 1), (size - 1, size), (0, half), (size - half, size), (quarter, quarter + half)]
    for start, end in dict.fromkeys([*spans, (0, size - 1), (1, size)]):
        if not 0 < end - start < size:
            continue
        if found := with_problem(check, _cut(check.problem, axes, start, end)):
            yield found


def _cut(problem: Problem, axes: tuple[str, ...], start: int, end: int) -> Problem:
    tensors, past = dict(problem.tensors), problem.sizes.past
    sizes = replace(problem.sizes, **dict.fromkeys(axes, end - start))
    kept = dict.fromkeys(axes, np.arange(start, end))
    kept["positions"] = np.arange(sizes.of("positions"))
    if "keys" in axes:
        kept["past + keys"] = np.r_[:past, past + start : past + end]
    for name, names in problem.form.inputs.items():
        for at, axis in enumerate(names):
            if axis in kept:
                tensors[name] = tensors[name].take(kept[axis], at)
    return replace(problem, sizes=sizes, tensors=tensors)
