"""The answer comes first, and is the same in every view."""

from dataclasses import replace

import pytest
from running import attncheck, saved

from attncheck.conformance import gate
from attncheck.conformance.baseline.loading import load_baseline
from attncheck.conformance.reports.effects import Effect, effect_of
from attncheck.conformance.reports.merge import merge
from attncheck.conformance.reports.pages import to_html, to_markdown
from attncheck.conformance.reports.report import Report
from attncheck.conformance.results.result import Damage
from attncheck.exporters.registry import HOW_TO_TAKE, ROUTES
from attncheck.runners.registry import runtimes
from attncheck.spec.cases import CASES


@pytest.fixture(scope="module")
def empty_rows():
    return gate.run(
        ["all-masked.item-bool/", "causal.square/"], runtimes="ort-cpu", routes=["dynamo", "safe"]
    )


def first_answer(report):
    return report.overview().answers[0]


def test_it_leads_with_the_route_that_conforms_and_how_to_take_it(empty_rows):
    heading, good, lacking, way, *rest = map(" ".join, map(str.split, str(empty_rows).splitlines()))
    assert heading == "Routes that pass what was run:"
    assert good == "ort-cpu float32, float16 safe"
    assert lacking == "ort-cpu bfloat16 not compared: ort-cpu has no bfloat16 kernels"
    assert way.startswith("To take safe")
    assert "only empty rows are wrong dynamo with a bool mask" in rest
    for view in (to_markdown, to_html):
        page = view(empty_rows.overview())
        assert page.index("custom_translation_table") < page.index("only empty rows are wrong")


@pytest.mark.parametrize("status", ["fail", "error", "known"])
def test_one_deviation_keeps_a_route_from_conforming(empty_rows, status):
    index, one = next((i, r) for i, r in enumerate(empty_rows.results) if r.route == "safe")
    results = list(empty_rows.results)
    results[index] = replace(one, status=status)
    assert first_answer(Report(empty_rows.context, results)).conforming == ()


def test_a_route_that_was_compared_in_part_says_so(empty_rows):
    results = [
        replace(r, status="unsupported", compared=False) if r.case == "causal.square" else r
        for r in empty_rows.results
    ]
    assert "of 8 checks compared" in first_answer(Report(empty_rows.context, results)).text


def test_a_mild_effect_is_claimed_only_where_the_outputs_bear_it_out(report):
    failure = next(result for result in report.results if result.failed)
    assert effect_of(failure) is Effect.EMPTY_ROWS
    with_nan = replace(failure, cause="empty-rows-not-zero", damage=Damage(0, 0.1, 0.1))
    assert effect_of(with_nan) is Effect.NAN_IN_EMPTY_ROWS
    for cause in ("wrong-dtype", "empty-rows-mean+scale-off", "never heard of"):
        assert effect_of(replace(failure, cause=cause)) is Effect.WRONG


def test_every_shipped_fault_says_on_which_inputs():
    assert [entry.id for entry in load_baseline().shipped if not 0 < len(entry.when) <= 60] == []


def test_print_gives_the_terminals_summary(report, tmp_path):
    shown = attncheck("report", file := saved(report, tmp_path / "a.json"), status=1).stdout
    assert shown == f"{report}\n" == f"{merge(file)}\n"
    assert len(repr(report)) < 100


def test_assert_passed_shows_causes_and_remedies(report, empty_rows):
    empty_rows.assert_passed()
    with pytest.raises(AssertionError, match=r"(?s)\[empty-rows-mean\].*remedy: set the output"):
        report.assert_passed()
    with pytest.raises(AssertionError, match="nothing was compared"):
        Report(replace(report.context, planned=0), []).assert_passed()


def test_help_lists_the_names():
    shown = "".join(attncheck("run", "--help").stdout.split())
    routes = [label for label in ROUTES if not label.startswith("flash")]
    tags = {tag for case in CASES.values() for tag in case.tags}
    assert [name for name in (*routes, *runtimes(), *tags, "sweep") if name not in shown] == []
    assert {ROUTES[label].name for label in routes} == set(HOW_TO_TAKE)
