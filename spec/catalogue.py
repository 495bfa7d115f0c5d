"""Any case by its name: a designed one, one of the sweep, or either of them at other sizes."""

from dataclasses import replace
from functools import cache

from .case import Case
from .cases import CASES
from .shapes import Shape
from .sweep.points import PREFIX, Point

MOVED = "@"
"""Joins a designed case's name to the sizes that it was moved to."""


@cache
def find_case(name: str) -> Case | None:
    base, is_moved, shape = name.partition(MOVED)
    try:
        if name.startswith(PREFIX):
            return Point.named(name).case()
        if is_moved and base in CASES:
            return moved(CASES[base], Shape.parse(shape))
    except ValueError:
        return None
    return CASES.get(name)


def case_named(name: str) -> Case:
    case = find_case(name)
    assert case, name
    return case


def moved(case: Case, shape: Shape) -> Case | None:
    """The same design at other sizes. None if it does not fit them."""
    if case.name.startswith(PREFIX):
        point = replace(Point.named(case.name), shape=shape)
        return point.case() if point.is_possible else None
    old = Shape.of(case.sizes)
    # Designs name places, which must still exist.
    if shape.queries < old.queries or shape.keys < old.keys or shape.batch != old.batch:
        return None
    if case.form.block or (case.form.mask and "H" in case.form.mask_axes and shape.heads < 2):
        return None
    sizes = shape.sizes_like(case.form, case.sizes)
    return replace(case, name=f"{case.name}{MOVED}{shape}", sizes=sizes, since=2)
