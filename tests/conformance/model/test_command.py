"""`attncheck model` as users run it, with real workers."""

import json
import shlex
import signal

import model_exports as exports
import model_toys as toys
import numpy as np
import onnx
import onnxruntime
import plugged
import pytest
from huggingface_hub import hf_hub_download
from model_verdicts import assert_passes
from running import attncheck, cancelled, results

from attncheck.conformance.model import check_model


def contents(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}


def test_the_optimizer_breaks_left_padding_in_the_real_minilm(tmp_path):
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    file, report = exports.ort_optimized(source, tmp_path / "fused.onnx"), tmp_path / "report.json"
    done = attncheck(
        "model", file, "--runtime", "ort-cpu", "--json", report, status=1, cwd=tmp_path
    )
    failures = [result for result in results(report).values() if result["status"] == "fail"]
    assert {result["cause"] for result in failures} == {"mask-as-length"}
    assert all("site 1 of 6" in result["diagnosis"] for result in failures)
    failed = {result["tags"][0] for result in failures}
    assert "left padding" in failed
    assert "right padding" not in failed
    assert "use_raw_attention_mask" in done.stdout

    # The saved inputs show the fault with no help from attncheck.
    one, other = (dict(np.load(saved)) for saved in (tmp_path / "attncheck-inputs").iterdir())
    real = one["attention_mask"] == 1
    assert all(np.array_equal(one[name][real], other[name][real]) for name in one)
    session = onnxruntime.InferenceSession(file)
    moved = session.run(None, one)[0] - session.run(None, other)[0]
    assert np.abs(moved[real]).max() > 0.1


def test_a_healthy_file_passes_on_every_runtime_and_is_left_unchanged(path, tmp_path_factory):
    model = onnx.load(toys.decoder(path))
    onnx.save(model, path, save_as_external_data=True, location="weights")
    before, report = contents(path.parent), tmp_path_factory.mktemp("out") / "report.json"
    attncheck("model", path, "--json", report, cwd=path.parent)
    assert contents(path.parent) == before
    assert {"ort-cpu", "openvino"} <= {r["runtime"] for r in results(report).values()}
    assert len(json.loads(report.read_text())["environment"]["model"]["sites"]) == 3


def test_a_report_never_replaces_the_model(path):
    before = toys.encoder(path).read_bytes()
    done = attncheck("model", path, "--runtime", "ort-cpu", "--json", path, status=2)
    assert "is an input" in done.stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "Git LFS pointer"), (["--size", "n=x"], "whole number"), (["--role", "x"], "NAME=VALUE")],
)
def test_bad_input_gets_one_line_and_status_2(path, arguments, message):
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    done = attncheck("model", path, *arguments, status=2)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert message in line


def test_a_report_replaces_no_other_file_either(path):
    model = onnx.load(toys.encoder(path))
    onnx.save(model, path, save_as_external_data=True, location="m.data")
    other, before = toys.encoder(path.with_name("a.onnx")), contents(path.parent)
    attncheck("model", path, "--json", path.with_name("m.data"), "--timeout", 0.1, status=2)
    attncheck("model", "--json", other, path, status=2)
    assert contents(path.parent) == before


def test_the_settings_name_runtimes_and_nothing_of_the_specs(path):
    def set_runtimes(*names):
        table = f"runtimes = {list(names)}\nroutes = ['safe']\ndtypes = ['bfloat16']\n"
        path.with_name("pyproject.toml").write_text(f"[tool.attncheck]\n{table}")

    report = path.with_name("report.json")
    set_runtimes("ort-cpu", "torch-cpu")
    attncheck("model", toys.encoder(path, half=True), "--json", report, cwd=path.parent)
    found = results(report).values()
    assert {result["runtime"] for result in found} == {"ort-cpu", "half-emulated"}
    set_runtimes("ort-cpu", "tensorrt")
    assert "tensorrt cannot run" in attncheck("model", path, cwd=path.parent, status=3).stdout
    (rerun,) = {result["rerun"] for result in found}
    attncheck(*shlex.split(rerun)[1:], cwd=path.parent)


def test_a_models_results_leave_a_baseline_for_run_alone(path):
    baseline, run, model = (path.with_name(name) for name in ("b.toml", "run.json", "model.json"))
    env = plugged.install(path.parent, "1.01")
    selection = ("--runtime", "moody", "--route", "safe", "-k", "causal", "--baseline", baseline)
    attncheck("run", *selection, "--accept", "seen", "--json", run, env=env)
    assert "[[known]]" in baseline.read_text()
    attncheck("model", toys.encoder(path), "--runtime", "moody", "--json", model, env=env)
    assert "stale" not in attncheck("report", run, model, env=env).stdout.lower()


def test_a_cancelled_check_leaves_its_report_and_no_process(path):
    env, report = plugged.install(path.parent, "hang", at=11), path.with_name("report.json")
    arguments = ("model", toys.encoder(path), "--runtime", "moody", "--json", report)
    assert cancelled(arguments, signal.SIGTERM, path.with_name("hanging"), env) == 130
    assert json.loads(report.read_text())["environment"]["interrupted"]


def test_from_python(path):
    assert_passes(check_model(str(toys.encoder(path)), ["ort-cpu"]), "left padding")
