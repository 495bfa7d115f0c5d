import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from running import saved

from attncheck.conformance.errors import UsageError
from attncheck.conformance.reports.junit import to_junit
from attncheck.conformance.reports.merge import load_report, merge
from attncheck.conformance.reports.pages import to_html, to_markdown
from attncheck.conformance.reports.report import Report
from attncheck.conformance.results.environment import Environment, RuntimeInfo


def test_results_survive_the_file(report, tmp_path):
    assert load_report(saved(report, tmp_path / "a.json")).to_json() == report.to_json()


def test_junit_counts_and_keeps_text_as_text(hostile):
    root = ElementTree.fromstring(to_junit(hostile))
    assert (root.get("tests"), root.get("failures")) == (str(len(hostile.results)), "1")
    assert "</script><img" in root.find(".//failure").text


def test_junit_is_red_whenever_the_gate_is():
    assert ElementTree.fromstring(to_junit(Report(Environment(), []))).get("failures") == "1"


def test_markdown_keeps_text_as_text(hostile):
    page = MarkdownIt("commonmark").enable("table").render(to_markdown(hostile.overview()))
    assert "<table>" in page
    assert "&lt;/script&gt;&lt;img src=x onerror=alert(1)&gt; | `a` **b** [c](d)" in page
    assert "<img" not in page
    assert "<a " not in page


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
    assert f"Not tested: {gap}" in to_markdown(report.overview())
    assert f"Not tested: {gap}" in to_html(report.overview())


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
