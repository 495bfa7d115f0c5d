"""Properties checked on the runtime itself: it runs again on changed inputs.

Each function returns what the second runs gave, arranged like the first run's output, with the
first run's values wherever the property says nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...reference.forward import Attention
from ...spec.dtypes import Array, Tensors
from ...spec.problem import Problem
from ..plan.checks import NAN_QUERY, WARM_UP

Run = Callable[[Problem], Tensors]
_NAN_ROW = np.s_[0, -1, -1]
_UNINITIALISED = "NaN in a hidden key, as in an uninitialised cache,"
_LEFT_OPEN = "The spec allows this."


def _edited(problem: Problem, edit: Callable[[Array], Array], names: str) -> Problem:
    chosen = [name for name in names.split() if name in problem.tensors]
    changed = {n: edit(problem.tensors[n]).astype(problem.tensors[n].dtype) for n in chosen}
    return replace(problem, tensors=problem.tensors | changed)


def _hidden_keys(problem: Problem) -> Array:
    return np.asarray(~Attention(problem).visible.any(axis=2, keepdims=True).mT)


def hidden(problem: Problem, run: Run, first: Array) -> Array:
    where = _hidden_keys(problem)
    return run(_edited(problem, lambda x: np.where(where, 60 - x, x), "k v"))["out"]


def future(problem: Problem, run: Run, first: Array) -> Array:
    later = np.arange(problem.sizes.queries)[:, None] >= problem.sizes.queries // 2
    again = run(_edited(problem, lambda x: np.where(later, 3 - x, x), "q k v x"))["out"]
    return np.where(later, first, again)


def decode(problem: Problem, run: Run, first: Array) -> Array:
    """A prompt, single tokens and a chunk, each on the cache that the runtime itself returned."""
    past = {name: problem.tensors[f"past_{name}"] for name in ("key", "value")}
    parts, count = [], problem.sizes.queries
    for start, end in ((0, 3), (3, 4), (4, 5), (5, count)):
        step = {name: problem.tensors[name][:, :, start:end].copy() for name in "qkv"}
        step |= {f"past_{name}": x for name, x in past.items()}
        sizes = replace(problem.sizes, queries=end - start, keys=end - start, past=start)
        outputs = run(replace(problem, sizes=sizes, tensors=problem.tensors | step))
        parts.append(outputs["out"])
        # A kernel is handed the whole cache and returns none.
        past = {n: outputs.get(f"present_{n}", problem.tensors[n[0]][:, :, :end]) for n in past}
    return np.concatenate(parts, axis=2)


def batch(problem: Problem, run: Run, first: Array) -> Array:
    def alone(item: int) -> Array:
        one = _edited(problem, lambda x: x[item : item + 1], "q k v x mask")
        return run(replace(one, sizes=replace(problem.sizes, batch=1)))["out"]

    return np.concatenate([alone(item) for item in range(problem.sizes.batch)])


def permute(problem: Problem, run: Run, first: Array) -> Array:
    order = np.roll(np.arange(problem.sizes.queries)[::-1], 2)
    again = run(_edited(problem, lambda x: x.take(order, axis=-2), "q k v x"))["out"]
    return again.take(np.argsort(order), axis=-2)


def with_nan_in_a_query(problem: Problem) -> Problem:
    query = problem.tensors["q"].copy()
    query[_NAN_ROW][-1] = np.nan
    return replace(problem, tensors=problem.tensors | {"q": query})


class NanLost(Exception):
    """1.8: a query with NaN in it gave a number."""


def nan_query(problem: Problem, run: Run, first: Array) -> Array:
    if not Attention(problem).visible[_NAN_ROW].any():
        return first
    again = run(with_nan_in_a_query(problem))["out"]
    if (numbers := again[_NAN_ROW][~np.isnan(again[_NAN_ROW])]).size:
        raise NanLost(f"the last query of the last head holds NaN, and gave {float(numbers[0]):g}")
    again[_NAN_ROW] = first[_NAN_ROW]
    return again


def one_token(problem: Problem) -> Problem:
    first_row = _edited(problem, lambda x: x[:, :, :1], "q k v mask")
    cut = _edited(first_row, lambda x: x[..., :1], "mask")
    return replace(cut, sizes=replace(problem.sizes, queries=1, keys=1))


def warm_up(problem: Problem, run: Run, first: Array) -> Array:
    """In a new session, as when a server warms up or a decoder starts."""
    run(one_token(problem))
    return run(problem)["out"]


class Property(NamedTuple):
    run_again: Callable[[Problem, Run, Array], Array]
    symptom: str
    needs_new_session: bool = False


NAN_AT_HIDDEN_KEYS = "not-finite"
PROPERTIES = {
    "hidden": Property(hidden, "the content of hidden keys moves the output"),
    "future": Property(future, "later tokens move the output of earlier ones"),
    "decode": Property(decode, "cached decoding differs from prefill"),
    "batch": Property(batch, "a batch item alone differs from the same item in a batch"),
    "permute": Property(permute, "permuting the tokens does more than permute the output"),
    NAN_QUERY: Property(nan_query, "NaN in one query changes the output of others"),
    WARM_UP: Property(
        warm_up,
        "after a first call with one token, longer inputs give wrong outputs",
        needs_new_session=True,
    ),
}


def with_nan_at_hidden_keys(problem: Problem, run: Run, first: Array, bound: Array) -> str:
    """3.8: what an uninitialised cache would do. It is reported and never fails a check."""
    where = _hidden_keys(problem)
    again = run(_edited(problem, lambda x: np.where(where, np.nan, x), "k"))["out"].astype(float)
    if not np.isfinite(again).all():
        return f"{_UNINITIALISED} reaches the output. {_LEFT_OPEN}"
    if (abs(again - first.astype(float)) > 2 * bound).any():
        return f"{_UNINITIALISED} gives a finite but wrong output. {_LEFT_OPEN}"
    return ""
