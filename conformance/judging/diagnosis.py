"""Which known faults explain wrong outputs. A fault is a candidate only if it reproduces them."""

from collections.abc import Iterable, Iterator
from itertools import permutations

import numpy as np

from ...reference.faults import FAULTS
from ...reference.faults.fault import Fault, empty_rows
from ...spec.dtypes import PRECISIONS
from .sightings import Guess, Sighting

Explanation = tuple[Guess, ...]
"""One fault, or two that meet in one input."""

_FEWEST_VALUES = 8
"""So few different values, such as zeros and ones, fit a narrow type by chance."""
_NARROW_ROUNDINGS = 2
"""A pass through a narrow type rounds the operands and the result."""
_MOST_SCORES_FOR_PAIRS = 2**13
_PARTIAL_FITS_TRIED = 3


def suspect_that_fits(seen: Sighting, suspects: Iterable[str]) -> Explanation | None:
    named = (FAULTS[name] for name in suspects if name in FAULTS)
    return next(filter(None, (_fitting(seen, fault, is_expected=True) for fault in named)), None)


def explanations(seen: Sighting) -> list[Explanation]:
    """In the order of the catalogue. Pairs are tried only if no single fault fits."""
    single = [found for fault in FAULTS.values() if (found := _fitting(seen, fault))]
    return single or list(_pairs(seen))


def passed_through(seen: Sighting) -> Guess | None:
    """A narrower type that holds every output exactly, and whose rounding explains the errors.

    Which steps were rounded need not be known for this, so it covers any autocast.
    """
    got, unit = seen.got["out"], seen.problem.precision.operand_unit
    if np.unique(got).size <= _FEWEST_VALUES:
        return None
    for narrow in (PRECISIONS["bfloat16"], PRECISIONS["float16"]):
        if narrow.unit > unit and (narrow.round(got) == got).all():
            is_explained = seen.over["out"].max() <= _NARROW_ROUNDINGS * narrow.unit / unit
            return Guess(FAULTS["computed-narrow"], narrow.name) if is_explained else None
    return None


def is_only_in_empty_rows(seen: Sighting) -> bool:
    wrong = {name: over > 1 for name, over in seen.over.items() if (over > 1).any()}
    outputs = seen.golden.outputs
    if (
        seen.problem.form.block
        or seen.problem.form.rule
        or any(outputs[name].source != "rows" for name in wrong)
    ):
        return False
    empty = empty_rows(seen.correct)
    rows = (np.any(at, axis=outputs[name].column_axes) for name, at in wrong.items())
    return not any((wrong_rows & ~empty[..., 0]).any() for wrong_rows in rows)


@np.errstate(all="ignore")
def _guesses(seen: Sighting, fault: Fault) -> list[Guess]:
    if not (fault.recognisable and fault.can_matter(seen.correct)):
        return []
    if fault.backward and "dq" not in seen.got and "dmask" not in seen.got:
        return []
    settings, part = list(fault.settings), seen.glimpse
    is_finite = bool(np.isfinite(part.got["out"]).all())
    if fault.rough and seen.is_blank:  # Rounding leaves a trace of the right values.
        return []
    if fault.fit and is_finite:
        settings = [*fault.fit(part.correct, part.got["out"]), *settings[1:]]
    return [Guess(fault, setting) for setting in settings]


def fitting_settings(
    seen: Sighting, fault: Fault, is_expected: bool = False
) -> Iterator[Explanation]:
    alone = ((guess,) for guess in _guesses(seen, fault))
    return (each for each in alone if seen.fits(each, is_expected))


def _fitting(seen: Sighting, fault: Fault, is_expected: bool = False) -> Explanation | None:
    return next(fitting_settings(seen, fault, is_expected), None)


def _pairs(seen: Sighting) -> Iterator[Explanation]:
    """One of the two must explain some rows by itself, or there would be too many to try."""
    sizes = seen.problem.sizes
    scores = sizes.batch * sizes.heads * seen.golden.rows.size * sizes.total
    if scores * sizes.head_size > 16 * _MOST_SCORES_FOR_PAIRS or seen.is_blank:
        return
    exact = [fault for fault in FAULTS.values() if not (fault.rough or fault.fit or fault.backward)]
    guesses = [guess for fault in exact for guess in _guesses(seen, fault)]
    rows = {index: seen.rows_explained(guess) for index, guess in enumerate(guesses)}
    likeliest = sorted(filter(rows.__getitem__, rows), key=lambda index: -rows[index])
    partial = {guesses[index].fault.name: guesses[index] for index in reversed(likeliest)}
    found: set[frozenset[str]] = set()
    for name in list(dict.fromkeys(guesses[i].fault.name for i in likeliest))[:_PARTIAL_FITS_TRIED]:
        for other in guesses:
            both = frozenset({name, other.fault.name})
            orders = permutations((partial[name], other)) if both not in found else ()
            if len(both) == 2 and (pair := next(filter(seen.fits, orders), None)):
                found.add(both)
                yield pair
