"""A cause is stated only if the runtime shows it on other inputs too.

Everything here follows from the one check, so that its rerun names the same cause.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...reference.faults import FAULTS
from ...spec.draw import QuickDraw
from ...spec.dtypes import Array
from ...spec.problem import Problem, Sizes
from .diagnosis import Explanation
from .sightings import Sighting

Look = Callable[[Problem], Sighting | None]
"""Runs the runtime on a problem. None if it does not take it."""

_RANK = {name: place for place, name in enumerate(FAULTS)}
_VALUES, _SOURCES = ("v", "past_value"), ("x", "memory")
_CONTENTS = ("q", "k", "past_key", *_VALUES, *_SOURCES)
_ALIGNED = 128


class Confirmation:
    def __init__(self, first: Sighting, look: Look, clause: str) -> None:
        """`clause` is the one that the case was designed to test."""
        self._first, self._look, self._clause = first, look, clause
        self._problem = first.golden.problem

    def likeliest(self, candidates: list[Explanation]) -> Explanation | None:
        confirmed = list(filter(self._is_confirmed, candidates))
        if len(confirmed) > 1:
            return max(confirmed, key=self._merit)
        return next(iter(confirmed), None)

    def _is_confirmed(self, candidate: Explanation) -> bool:
        votes = [_vote(seen, candidate) for seen in self._of_the_same_shape]
        if self._first.is_blank:
            # At other sizes it may take another path, but it must not be wrong in another way.
            others = (seen for seen in self._of_other_shapes if self._is_telling(seen))
            votes += [min(_vote(seen, candidate), 0) for seen in others]
        return max(votes, default=0) > 0 and min(votes) >= 0

    def _is_telling(self, seen: Sighting) -> bool:
        return seen.worst > 1 or seen.problem.sizes.queries == self._problem.sizes.queries

    def _merit(self, candidate: Explanation) -> tuple[int, bool, bool, bool, int]:
        """A fault with a fitted setting also mimics more particular ones."""
        faults = [guess.fault for guess in candidate]
        return (
            sum(_vote(seen, candidate) for seen in (*self._of_the_same_shape, *self._tie_breakers)),
            not any(fault.fit for fault in faults),
            self._first.fits_exactly(candidate),
            any(fault.clause == self._clause for fault in faults),
            -sum(_RANK[fault.name] for fault in faults),
        )

    @cached_property
    def _of_the_same_shape(self) -> list[Sighting]:
        return self._seen(_with_other_values(self._problem), _with_plain_contents(self._problem))

    @cached_property
    def _of_other_shapes(self) -> list[Sighting]:
        return self._seen(*_stretched_twice(self._problem))

    @cached_property
    def _tie_breakers(self) -> list[Sighting]:
        plain = map(_with_plain_contents, _stretched_twice(self._problem))
        return [*self._of_other_shapes, *self._seen(*plain, _with_smaller_scores(self._problem))]

    def _seen(self, *problems: Problem) -> list[Sighting]:
        return [seen.only(list(self._first.got)) for seen in map(self._look, problems) if seen]


def _vote(seen: Sighting, candidate: Explanation) -> int:
    """1 if it reproduces wrong outputs, -1 if it predicts some that are not there, or else 0."""
    if not all(guess.fault.when(seen.correct) for guess in candidate):
        return 0
    if seen.worst > 1 and seen.fits(candidate):
        return 1
    is_rough = any(guess.fault.rough for guess in candidate)
    return -1 if not is_rough and seen.would_show(candidate) else 0


def _edited(problem: Problem, names: tuple[str, ...], edit: Callable[[Array], Array]) -> Problem:
    edited = {name: edit(x) for name, x in problem.tensors.items() if name in names}
    return replace(problem, tensors=problem.tensors | edited)


def _with_other_values(problem: Problem) -> Problem:
    """The scores stay, and with them whatever sets the fault off."""
    problem = _edited(problem, _VALUES, lambda x: np.roll(x, (1, 1), axis=(-2, -1)))
    return _edited(problem, _SOURCES, lambda x: np.roll(x, 1, axis=-1))


def _with_smaller_scores(problem: Problem) -> Problem:
    """Of two overflows, this leaves only the one that comes sooner."""
    return _edited(problem, ("q",), lambda x: problem.precision.round(x.astype(np.float32) / 8))


def _with_plain_contents(problem: Problem) -> Problem:
    draw, precision = QuickDraw("second input"), problem.precision
    problem = _edited(problem, _CONTENTS, lambda x: precision.round(draw.bell(*x.shape)))
    return _edited(problem, _VALUES, lambda x: precision.round(x.astype(np.float32) + 1))


def _stretched_twice(problem: Problem) -> Iterator[Problem]:
    """With the keys filling whole tiles, and with a few more of everything."""
    sizes = problem.sizes
    to_a_tile = -sizes.total % _ALIGNED or _ALIGNED // 2
    if problem.form.block or problem.form.rope or problem.form.cache == "past":
        yield _stretched(problem, replace(sizes, queries=sizes.queries + 3, keys=sizes.keys + 3))
        if sizes.past:
            yield _stretched(problem, replace(sizes, past=sizes.past + to_a_tile))
        return
    yield _stretched(problem, replace(sizes, keys=sizes.keys + to_a_tile))
    yield _stretched(problem, replace(sizes, queries=sizes.queries + 3, keys=sizes.keys + 8))


def _stretched(problem: Problem, sizes: Sizes) -> Problem:
    """Each tensor repeats itself to fill its new shape."""
    tensors = dict(problem.tensors)
    for name, axes in problem.form.inputs.items():
        for axis, size in enumerate(sizes.shape(axes)):
            tensors[name] = tensors[name].take(range(size), axis, mode="wrap")
    return replace(problem, sizes=sizes, tensors=tensors)
