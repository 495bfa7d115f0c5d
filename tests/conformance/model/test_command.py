"""`attncheck model` as users run it, with real workers."""

import json

import model_exports as exports
import model_toys as toys
import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from model_verdicts import assert_passes
from running import attncheck, results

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


def test_from_python(path):
    assert_passes(check_model(str(toys.encoder(path)), ["ort-cpu"]), "left padding")
