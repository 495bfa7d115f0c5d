from itertools import combinations, product

import numpy as np
import pytest

from attncheck.reference.bound import expected_and_bound
from attncheck.reference.shortcut import quick_expected_and_bound
from attncheck.spec.catalogue import find_case
from attncheck.spec.sweep import tiers
from attncheck.spec.sweep.levels import FACTORS, is_affordable
from attncheck.spec.sweep.points import DESIGNED_HIDINGS, Point

PAIRS, REST = ([Point.named(case.name) for case in tier] for tier in tiers())


def combinations_in(points, strength):
    levels = {tuple(enumerate(factor.of(point) for factor in FACTORS)) for point in points}
    return {chosen for each in levels for chosen in combinations(each, strength)}


def every_affordable_point():
    for levels in product(*(factor.levels for factor in FACTORS)):
        point = next(point for point in PAIRS if not point.has_gradients)
        for factor, level in zip(FACTORS, levels, strict=True):
            point = factor.set_to(point, level)
        if point.hiding in DESIGNED_HIDINGS and point.is_possible and is_affordable(point):
            yield point


def test_the_design_has_the_strength_that_the_manual_states():
    possible, forward = list(every_affordable_point()), [p for p in PAIRS if not p.has_gradients]
    assert combinations_in(possible, 2) <= combinations_in(forward, 2)
    assert combinations_in(possible, 3) <= combinations_in(forward + REST, 3)


@pytest.mark.parametrize("hiding", ["open", "causal", "past", "static", "padding", "holes", "bias"])
def test_the_shortcut_for_grouped_heads_changes_nothing(hiding):
    case = find_case(f"sweep.d40-q33-k64-h8x2-b3-{hiding}-scaled")
    problem = case.problem("float16")
    plain, quick = (f(problem, case.rows) for f in (expected_and_bound, quick_expected_and_bound))
    np.testing.assert_allclose(quick[0]["out"], plain[0]["out"], atol=1e-12)
    np.testing.assert_allclose(quick[1]["out"], plain[1]["out"], rtol=0.02)


@pytest.mark.parametrize(
    "name",
    [
        "sweep.d64-q9-k8-h2x2-b1-past",
        "sweep.d64-q1-k8-h3x2-b1-open",
        "sweep.d064-q1-k8-h2x2-b1-open",
        "sweep.d512-q999999-k999999-h2x2-b1-open",
        "core.plain@d64-q1-k1-h2x2-b2",
    ],
)
def test_a_name_that_spells_no_possible_case_is_unknown(name):
    assert find_case(name) is None
