"""A cause is stated only if the runtime shows it on other inputs too.

Everything here follows from the one check, so that its rerun names the same cause.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from ...reference.faults import FAULTS
from ...reference.forward import Attention
from ...spec.draw import QuickDraw
from ...spec.dtypes import Array
from ...spec.problem import Problem, Sizes
from .diagnosis import Explanation, fitting_settings
from .sightings import Sighting

Look = Callable[[Problem], Sighting | None]
"""Runs the runtime on a problem. None if it does not take it."""

_RANK = {name: place for place, name in enumerate(FAULTS)}
_VALUES, _SOURCES = ("v", "past_value"), ("x", "memory")
_CONTENTS = ("q", "k", "past_key", *_VALUES, *_SOURCES)
_ALIGNED = 128
_STEER, _FAR_FROM_ZERO = 16.0, 160
"""A feature that all keys share, and the score that it gives them, past the range of exp."""
_NEARLY_AS_CLOSE, _NEGLIGIBLE = 1.5, 0.01
"""A fault stays in the running unless it leaves this much more of the errors than another."""


class Confirmation:
    def __init__(self, first: Sighting, look: Look, clause: str) -> None:
        """`clause` is the one that the case was designed to test."""
        self._first, self._look, self._clause = first, look, clause
        self._problem = first.golden.problem

    def likeliest(self, candidates: list[Explanation]) -> Explanation | None:
        confirmed = list(filter(None, map(self._with_its_setting, candidates)))
        if len(confirmed) < 2:
            return next(iter(confirmed), None)
        sightings = (*self._of_the_same_shape, *self._tie_breakers)
        votes = [sum(_vote(seen, candidate) for seen in sightings) for candidate in confirmed]
        leaders = [
            each for each, count in zip(confirmed, votes, strict=True) if count == max(votes)
        ]
        return max(self._closest(leaders, (self._first, *sightings)), key=self._merit)

    def _with_its_setting(self, candidate: Explanation) -> Explanation | None:
        """Several settings of a fault may fit the first input, and only one the others."""
        if self._is_confirmed(candidate):
            return candidate
        if len(candidate) > 1 or candidate[0].fault.rough:
            return None
        others = islice(fitting_settings(self._first, candidate[0].fault), 1, None)
        return next(filter(self._is_confirmed, others), None)

    def _closest(self, leaders: list[Explanation], seen: Sequence[Sighting]) -> list[Explanation]:
        if len(leaders) == 1:
            return leaders
        wrong = [each.glimpse for each in seen if each.worst > 1]
        left = [sum(each.share_left(leader) for each in wrong) for leader in leaders]
        most = _NEARLY_AS_CLOSE * min(left) + _NEGLIGIBLE
        return [leader for leader, share in zip(leaders, left, strict=True) if share <= most]

    def _is_confirmed(self, candidate: Explanation) -> bool:
        votes = [_vote(seen, candidate) for seen in self._of_the_same_shape]
        if self._first.is_blank:
            pairs = zip(self._of_the_same_shape, votes, strict=True)
            if any(seen.worst > 1 and seen.is_blank and not vote for seen, vote in pairs):
                return False  # It is just as blank where this fault would do nothing.
            # At other sizes it may take another path, but it must not be wrong in another way.
            others = (seen for seen in self._of_other_shapes if self._is_telling(seen))
            votes += [min(_vote(seen, candidate), 0) for seen in others]
        return max(votes, default=0) > 0 and min(votes) >= 0

    def _is_telling(self, seen: Sighting) -> bool:
        return seen.worst > 1 or seen.problem.sizes.queries == self._problem.sizes.queries

    def _merit(self, candidate: Explanation) -> tuple[bool, bool, int]:
        """A fault with a fitted setting also mimics more particular ones."""
        faults = [guess.fault for guess in candidate]
        return (
            not any(fault.fit for fault in faults),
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
        others = (*plain, _with_smaller_scores(self._problem), *_with_new_logits(self._problem))
        return [*self._of_other_shapes, *self._seen(*others)]

    def _seen(self, *problems: Problem) -> list[Sighting]:
        return [seen.only(list(self._first.got)) for seen in map(self._look, problems) if seen]


def _vote(seen: Sighting, candidate: Explanation) -> int:
    """1 if it reproduces wrong outputs, -1 if it predicts some that are not there, or else 0."""
    if not all(guess.fault.can_matter(seen.correct) for guess in candidate):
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
    # The delta rules need keys of length 1, and a Performer small ones.
    is_linear = problem.form.rule or problem.form.performer
    problem = _edited(
        problem, _VALUES if is_linear else _CONTENTS, lambda x: precision.round(draw.bell(*x.shape))
    )
    return _edited(problem, _VALUES, lambda x: precision.round(x.astype(np.float32) + 1))


def _with_new_logits(problem: Problem) -> Iterator[Problem]:
    """Under a mask with holes and a mild bias: plain scores, very low ones and very high ones."""
    form, precision = problem.form, problem.precision
    if form.block or form.rope or form.rule or form.performer or form.quantised:
        return
    problem = _edited(_with_plain_contents(problem), ("mask",), _with_holes)
    if form.mask:
        yield problem
    if scale := Attention(problem).scale:
        problem = _edited(problem, ("k", "past_key"), lambda k: _with_first_feature(k, _STEER))
        for level in (-_FAR_FROM_ZERO, _FAR_FROM_ZERO):
            steering = precision.round(np.array(level / (scale * _STEER)))
            yield _edited(problem, ("q",), partial(_with_first_feature, value=steering))


def _with_holes(mask: Array) -> Array:
    draw = QuickDraw("second mask")
    is_shown = (draw.uniform(*mask.shape) < 0.7) | (np.arange(mask.shape[-1]) == 0)
    if mask.dtype == bool:
        return np.asarray(is_shown)
    return np.where(is_shown, draw.bell(*mask.shape), -np.inf).astype(mask.dtype)


def _with_first_feature(x: Array, value: Array | float) -> Array:
    edited = x.copy()
    edited[..., 0] = value
    return edited


def _stretched_twice(problem: Problem) -> Iterator[Problem]:
    """With the keys filling whole tiles, and with a few more of everything."""
    sizes = problem.sizes
    to_a_tile = -sizes.total % _ALIGNED or _ALIGNED // 2
    if problem.form.block or problem.form.rope or problem.form.rule or problem.form.cache == "past":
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
