import re

import numpy as np
from calibration import DEFAULT_CASES

from attncheck.exporters.registry import ROUTES
from attncheck.reference.faults import FAULTS
from attncheck.spec import cases
from attncheck.spec.cases import CASES
from attncheck.spec.clauses import clauses
from attncheck.spec.draw import Draw


def test_every_clause_has_a_case_and_every_citation_a_clause():
    assert {case.clause for case in CASES.values()} == set(clauses())
    assert {fault.clause for fault in FAULTS.values()} <= set(clauses())


def test_names_are_unique_and_safe_in_ids_and_on_any_file_system():
    declared = [case.name for file in cases._FILES for case in file.CASES]
    assert len({name.lower() for name in declared}) == len(declared) >= 250
    assert all(re.fullmatch(r"[a-z-]+\.[\w-]+", name) for name in declared)


def test_every_case_has_a_route_and_says_what_it_catches():
    for case in CASES.values():
        assert len(case.catches) > 8
        assert any(route.signatures(case, ["float32"]) for route in ROUTES.values()), case.name


def test_the_four_families_exist_as_bare_attention_and_as_blocks():
    found = {(tag, bool(case.form.block)) for case in DEFAULT_CASES for tag in case.tags}
    for family in ("causal", "padding", "all-masked", "cross"):
        assert {(family, True), (family, False)} <= found


def test_lengths_reach_thousands_by_default_and_32k_in_the_long_tier():
    assert max(case.sizes.total for case in DEFAULT_CASES) >= 4096
    assert max(case.sizes.queries for case in CASES.values()) >= 32_768


def test_draws_have_full_mantissas_and_unit_variance():
    values = Draw("test").bell(100_000)
    assert abs(values.mean()) < 0.01
    assert abs(values.std() - 1) < 0.01
    assert (values.astype(np.float32) != values.astype(np.float16)).mean() > 0.99
