"""ONNX Runtime 1.20, and a runtime that cannot be imported."""

import model_toys as toys
import needs
import pytest
from running import attncheck, results

OLD = {"PYTHONPATH": str(needs.TOOLS / "ort-old")}


@needs.old_ort
@pytest.mark.xdist_group("every export")
def test_what_a_release_lacks_is_unsupported_and_its_faults_still_fail(tmp_path):
    report = tmp_path / "old.json"
    families = [f"-k{name}.*/ort-cpu/" for name in ("causal", "window", "padding", "cache")]
    options = ("--runtime", "ort-cpu", "--dtype", "float32", "--json", report)
    attncheck("run", *options, *families, status=1, env=OLD)
    found = results(report).values()
    too_new = [r for r in found if r["route"] in ("onnx-op", "dynamo-attention")]
    assert len(too_new) > 200
    assert all("has opsets up to 21, and the graph needs 2" in r["diagnosis"] for r in too_new)
    assert {r["status"] for r in too_new} == {"unsupported"}
    failures = [r for r in found if r["status"] in ("fail", "error")]
    assert {r["route"] for r in failures} == {"ort-fused"}
    assert "window-off-by-one" in {r["cause"] for r in failures}
    assert {r["status"] for r in found if r["route"] == "safe"} == {"pass"}


@needs.old_ort
def test_a_model_is_judged_or_said_to_be_too_new(tmp_path):
    attncheck(
        "model", toys.decoder(tmp_path / "old.onnx", half=True), "--runtime", "ort-cpu", env=OLD
    )
    new = toys.attention(tmp_path / "new.onnx")
    done = attncheck("model", new, "--runtime", "ort-cpu", status=1, env=OLD)
    assert "has opsets up to 21" in done.stdout
    assert "FAIL x" not in done.stdout


@pytest.mark.parametrize(
    "code",
    [
        "import sys; print('built for another NumPy', file=sys.stderr); raise ImportError",
        "raise AttributeError('built for another NumPy')",
    ],
)
def test_a_runtime_that_cannot_be_imported_is_unavailable_with_its_error(tmp_path, code):
    (tmp_path / "onnxruntime.py").write_text(code)
    env, model = {"PYTHONPATH": str(tmp_path)}, toys.attention(tmp_path / "model.onnx")
    for command in (["doctor"], ["run", "-k", "core.plain/onnx-op+24/"], ["model", model]):
        done = attncheck(*command, "--runtime", "ort-cpu", status=3, env=env)
        assert "built for another NumPy" in done.stdout
