"""Folders, baselines and --strict."""

import shutil

import model_toys as toys
import pytest
from model_verdicts import causes, not_tested
from running import attncheck

from attncheck.conformance.reports.merge import merge

EMBEDDINGS = (
    """<ir_version: 10, opset_import: ["": 20]> g (float[n] x) => (float[n] y) { y = Relu(x) }"""
)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    return {
        fault: toys.encoder(folder / f"{fault}_.onnx", fault=fault)
        for fault in ("", "length", "weak")
    }


@pytest.fixture
def folder(files, tmp_path):
    for name, fault in (("a", ""), ("b", "length")):
        (tmp_path / name).mkdir()
        shutil.copy(files[fault], tmp_path / name / "model.onnx")
    return tmp_path


def test_each_file_has_its_own_ids_and_verdict(judge, folder):
    toys.from_text(folder / "embeddings.onnx", EMBEDDINGS)
    report = judge(folder)
    failed = {result.id.split("/")[1] for result in report.results if result.failed}
    assert (report.exit_status, failed) == (1, {"b:model"})
    assert len({result.id for result in report.results}) == len(report.results)
    assert f"{folder}/a/model.onnx: PASSED" in str(report)
    assert "embeddings.onnx, which has no attention" in not_tested(report)
    assert "no-attention" in causes(judge([folder / "a", folder / "embeddings.onnx"]))
    (saved := folder / "results.json").write_text(report.to_json())
    assert merge([saved]).verdict() == report.verdict()


def test_a_damaged_file_costs_only_its_own_verdict(judge, folder):
    (folder / "b/model.onnx").write_text("<html>")
    report = judge(folder)
    assert (report.exit_status, causes(report)) == (1, {"bad-input"})
    assert report.counts()["pass"] > 10


def test_a_baseline_accepts_one_fault_of_one_file(judge, files, folder):
    baseline = folder / "baseline.toml"
    assert judge(folder, baseline=baseline, accept="we pad on the right").exit_status == 0
    assert judge(folder, baseline=baseline).counts()["known"] > 0
    assert judge(folder, baseline=baseline, strict=True).exit_status == 1
    assert not judge(folder, baseline=baseline, padding=["right"]).context.stale_entries
    done = attncheck(
        "run",
        "--runtime",
        "ort-cpu",
        "-k",
        "core.plain/onnx-op+24/",
        "--baseline",
        baseline,
        "--strict",
    )
    assert "stale" not in done.stdout.lower()

    shutil.copy(files["length"], folder / "a/model.onnx")
    shutil.copy(files["weak"], folder / "b/model.onnx")
    assert causes(judge(folder, baseline=baseline)) == {"mask-as-length", "mask-too-weak"}

    for name in "ab":
        shutil.copy(files[""], folder / name / "model.onnx")
    assert judge(folder, baseline=baseline).context.stale_entries
    judge(folder, baseline=baseline, accept="cured")
    assert "[[known]]" not in baseline.read_text()


@pytest.mark.parametrize("fault", ["doubled-scale", "overflow"])
def test_what_is_found_with_no_runtime_can_be_accepted(judge, path, fault):
    file, baseline = toys.encoder(path, fault=fault, half=True), path.with_name("baseline.toml")
    assert judge(file, baseline=baseline, accept="meant").exit_status == 0
    again = judge(file, baseline=baseline)
    assert {r.runtime for r in again.results if r.status == "known"} & {"graph", "half-emulated"}
    assert (again.exit_status, again.context.stale_entries) == (0, ())
