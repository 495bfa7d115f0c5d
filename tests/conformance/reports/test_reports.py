import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from browser import opened
from faulty import minus_a_billion
from markdown_it import MarkdownIt
from needs import program
from running import attncheck

from attncheck.conformance.errors import UsageError
from attncheck.conformance.kernel import check_kernel
from attncheck.conformance.reports.changes import Change, Comparison
from attncheck.conformance.reports.junit import to_junit
from attncheck.conformance.reports.merge import load_report, merge
from attncheck.conformance.reports.pages import to_html, to_markdown
from attncheck.conformance.results.environment import Environment, RuntimeInfo
from attncheck.conformance.results.ids import CheckId, Label
from attncheck.conformance.results.report import Report

HOSTILE = "</script><img src=x onerror=alert(1)> | `a` **b** [c](d) @e \x00\x1b[31m{{ 7*7 }} ]]> é"


@pytest.fixture(scope="module")
def report():
    return check_kernel(minus_a_billion, pattern="cross", dtypes=["float32"])


@pytest.fixture
def hostile(report):
    def spoilt(result):
        texts = dict.fromkeys(("diagnosis", "detail", "remedy", "rerun"), HOSTILE)
        place = result.check_id.place._replace(runtime=Label(HOSTILE))
        return replace(result, check_id=CheckId(result.case, place), **texts)

    changed = [spoilt(result) if result.failed else result for result in report.results]
    return Report(replace(report.context, remarks=(HOSTILE,), not_tested=(HOSTILE,)), changed)


def saved(report, path, **environment):
    path.write_text(Report(replace(report.context, **environment), report.results).to_json())
    return path


def test_results_survive_the_file(report, tmp_path):
    assert load_report(saved(report, tmp_path / "a.json")).to_json() == report.to_json()


def test_junit_counts_and_keeps_text_as_text(hostile):
    root = ElementTree.fromstring(to_junit(hostile))
    assert (root.get("tests"), root.get("failures")) == (str(len(hostile.results)), "1")
    assert "</script><img" in root.find(".//failure").text


def test_junit_is_red_whenever_the_gate_is():
    assert ElementTree.fromstring(to_junit(Report(Environment(), []))).get("failures") == "1"


def test_markdown_keeps_text_as_text(hostile):
    page = MarkdownIt("commonmark").enable("table").render(to_markdown(hostile))
    assert "<table>" in page
    assert "&lt;/script&gt;&lt;img src=x onerror=alert(1)&gt; | `a` **b** [c](d)" in page
    assert "<img" not in page
    assert "<a " not in page


@program("chromium", "chromium-browser", "google-chrome")
def test_the_page_works_offline_with_20000_results(hostile, tmp_path):
    many = [
        replace(r, check_id=r.check_id._replace(case=f"{n} {r.case}"))
        for n in range(2500)
        for r in hostile.results
    ]
    (path := tmp_path / "page.html").write_text(to_html(Report(hostile.context, many)))
    with opened(path) as (page, events):
        assert len(many) >= 20_000
        assert f"{len(many)} of {len(many)}" in page.inner_text("#shown")
        assert page.locator("*").count() < 2000, "rows must be built only when they are opened"
        assert page.locator("canvas").count() == 4
        assert page.locator("img").count() == 0
        first = page.inner_text("dl")
        assert all(
            text in first for text in ("5.1", "empty-rows-mean", "</script><img", "{{ 7*7 }}")
        )
        page.click("td.fail button")
        assert page.inner_text("#shown").startswith("2500 of")
        page.click("button[type=reset]")
        page.fill("[name=search]", "2499 speech")
        assert page.inner_text("#shown").startswith("1 of")
        assert events == []


@pytest.mark.parametrize(("required", "status"), [(True, 3), (False, 1)])
def test_a_machine_stands_in_only_for_one_that_did_not_require_the_runtime(
    report, tmp_path, required, status
):
    down = {report.results[0].runtime: RuntimeInfo({}, required, "no GPU", "")}
    idle = [replace(r, status="unavailable", compared=False) for r in report.results]
    elsewhere = [r.check_id._replace(case="other") for r in report.results[:1]]
    idle += [replace(report.results[0], check_id=check_id) for check_id in elsewhere]
    gpu = saved(Report(report.context, idle), tmp_path / "gpu.json", runtimes=down)
    cpu = saved(report, tmp_path / "cpu.json")
    for files in ([gpu, cpu], [cpu, gpu]):
        assert merge(files).exit_status == status
        again = saved(merge(files), tmp_path / "merged.json")
        assert merge([again]).exit_status == merge([again, cpu]).exit_status == status


def test_what_was_not_tested_stands_in_every_format(report):
    gap = "gradients (--grad adds them)"
    assert gap in json.loads(report.to_json())["verdict"]["not_tested"]
    assert gap in ElementTree.fromstring(to_junit(report)).findtext(".//system-out")
    assert f"Not tested: {gap}" in to_markdown(report)
    assert f"Not tested: {gap}" in to_html(report)


def test_checks_that_vanish_or_lose_their_outputs_are_no_longer_compared(report):
    known = [replace(r, status="known") if r.failed else r for r in report.results]
    old = Report(report.context, known)
    refused = [replace(r, compared=r.status == "pass") for r in known]
    for results in (known[1:], refused):
        comparison = Comparison(old, Report(replace(report.context, planned=None), results))
        assert list(comparison.changes) == [Change.LOST]
        assert comparison.verdict() == (1, "1 checks are no longer compared")


def test_mixed_specs_are_refused(report, tmp_path):
    files = [saved(report, tmp_path / f"{spec}.json", spec=spec) for spec in ("1.0", "2.0")]
    with pytest.raises(UsageError, match="different versions of the spec"):
        merge(files)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-20], "line"),
        (lambda text: text.replace('"format": 1', '"format": 9'), "format 9 is newer"),
        (lambda text: text.replace('"pass"', '"fine"', 1), "results #1: status"),
        (lambda text: json.dumps(json.loads(text) | {"environment": {"shard": 3}}), "shard"),
    ],
)
def test_malformed_results_name_the_file_and_the_place(report, tmp_path, edit, message):
    (path := tmp_path / "a.json").write_text(edit(report.to_json()))
    with pytest.raises(UsageError, match=f"a.json: .*{message}"):
        load_report(path)


def test_comparing_runs_shows_what_broke_and_what_was_fixed(report, tmp_path):
    cured = Report(report.context, [replace(r, status="pass") for r in report.results])
    assert list(Comparison(report, cured).changes) == [Change.FIXED]
    files = saved(cured, tmp_path / "old.json"), saved(report, tmp_path / "new.json")
    shown = attncheck("report", "--compare", *files, status=1).stdout
    assert "Broke: 1\n    x1 empty rows return the mean of V" in shown
    assert "No change" in attncheck("report", "--compare", files[1], files[1]).stdout
