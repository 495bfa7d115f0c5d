"""`report --compare`."""

from dataclasses import replace

import model_toys as toys
import pytest
from running import attncheck, saved

from attncheck.conformance.model import check_model
from attncheck.conformance.reports.changes import Change, Comparison
from attncheck.conformance.reports.merge import merge
from attncheck.conformance.reports.report import Report


def test_checks_that_vanish_or_lose_their_outputs_are_no_longer_compared(report):
    known = [replace(r, status="known") if r.failed else r for r in report.results]
    old = Report(report.context, known)
    refused = [replace(r, compared=r.status == "pass") for r in known]
    for results in (known[1:], refused):
        comparison = Comparison(old, Report(replace(report.context, planned=None), results))
        assert list(comparison.changes) == [Change.LOST]
        assert comparison.verdict() == (1, "1 checks are no longer compared")


def test_comparing_runs_shows_what_broke_and_what_was_fixed(report, tmp_path):
    cured = Report(report.context, [replace(r, status="pass") for r in report.results])
    assert list(Comparison(report, cured).changes) == [Change.FIXED]
    files = saved(cured, tmp_path / "old.json"), saved(report, tmp_path / "new.json")
    shown = attncheck("report", "--compare", *files, status=1).stdout
    assert "Broke: 1\n    x1 empty rows return the mean of V" in shown
    assert "No change" in attncheck("report", "--compare", files[1], files[1]).stdout


def test_another_kernel_or_precision_is_said_in_every_format(report, tmp_path):
    def on(name, **ran):
        results = [replace(result, ran=ran) for result in report.results]
        return saved(Report(report.context, results), tmp_path / name)

    files = on("old.json", compute="float16", kernel="flash"), on("new.json", compute="float32")
    pages = tmp_path / "a.md", tmp_path / "a.html"
    options = ("--markdown", pages[0], "--html", pages[1])
    for _ in range(2):  # It may replace its own reports.
        shown = attncheck("report", "--compare", *files, *options).stdout
    for text in (shown, *(page.read_text() for page in pages)):
        assert "the precision was float16, and is now float32" in text
        assert f"{len(report.results)} ran differently" in text
        assert "the kernel was" not in text
    assert "--json" in attncheck("report", "--compare", *files, "--json", "x", status=2).stderr


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    def checked(fault, **options):
        file = toys.encoder(tmp_path_factory.mktemp("model") / "model.onnx", fault=fault, half=True)
        return check_model(file, "ort-cpu", **options)

    return {"right": checked(""), "wrong": checked("doubled-scale"), "length": checked("length")}


def test_a_half_precision_model_is_no_change_from_itself(models):
    assert Comparison(models["right"], models["right"]).changes == {}


def test_a_failure_that_was_left_out_is_not_fixed(models):
    fewer = check_model(models["length"].files[0].path, "ort-cpu", padding="right")
    comparison = Comparison(models["length"], fewer)
    assert Change.FIXED not in comparison.changes
    assert any(was.failed for was, _ in comparison.changes[Change.LOST])
    assert comparison.verdict().status == 1


def test_a_fault_that_was_read_from_the_graph_is_fixed_once_it_is_gone(models):
    assert list(Comparison(models["wrong"], models["right"]).changes) == [Change.FIXED]
    assert list(Comparison(models["right"], models["wrong"]).changes) == [Change.BROKE]


def test_merged_models_of_one_name_keep_their_verdicts_nodes_and_remedies(models, tmp_path):
    files = [saved(report, tmp_path / f"{name}.json") for name, report in models.items()]
    whole = merge([saved(merge(files[:2]), tmp_path / "two.json"), files[2]])
    assert [file.status for file in whole.files] == [0, 1, 1]
    for report in models.values():
        (file,) = report.files
        assert f"{file.path}: {'FAILED' if file.status else 'PASSED'}" in str(whole)
        for failure in (result for result in report.results if result.failed):
            assert f"{failure.diagnosis}\n    in: {file.path} on" in str(whole)
            assert f"remedy: {failure.remedy}" in str(whole)
    assert Comparison(whole, whole).changes == {}
