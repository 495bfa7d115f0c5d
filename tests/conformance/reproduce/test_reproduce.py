import os
import shutil
import subprocess
import sys

import numpy as np
import plugged
import pytest
from needs import vulkan
from running import attncheck, results

from attncheck.conformance.plan.checks import find
from attncheck.conformance.plan.graphs import Graphs


def script(folder, env=None):
    """Run without attncheck or torch."""
    for name in () if env else ("attncheck", "torch"):
        (folder / f"{name}.py").write_text("raise ImportError")
    command = [sys.executable, folder / "repro.py"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))


@pytest.mark.parametrize(
    "where",
    [
        "ort-cpu/float32",
        "openvino/bfloat16",
        "onnx-reference/bfloat16",
    ],
)
def test_the_script_fails_while_the_fault_is_there_and_passes_once_it_is_cured(tmp_path, where):
    attncheck("repro", f"all-masked.item-add/dynamo/{where}", "-o", tmp_path)
    assert np.load(tmp_path / "inputs.npz")["q"].size <= 16
    assert "No visible key." in (tmp_path / "report.md").read_text()
    broken = script(tmp_path)
    assert (broken.returncode, "expected 0.0" in broken.stderr) == (1, True), broken.stderr
    graphs = Graphs(1)
    cured = graphs[find(f"all-masked.item-add/safe/{where}").signature]
    graphs.close()
    (tmp_path / "model.onnx").write_bytes(cured)
    assert script(tmp_path).returncode == 0


@vulkan
def test_the_script_runs_on_webgpu(tmp_path):
    attncheck("repro", "all-masked.item-bool/dynamo/ort-webgpu/float16", "-o", tmp_path)
    broken = script(tmp_path)
    assert (broken.returncode, "expected 0.0" in broken.stderr) == (1, True), broken.stderr


def test_a_fault_that_needs_an_earlier_call_is_reproduced_with_it(tmp_path):
    attncheck("repro", "property.after-one-token/dynamo/openvino/float32", "-o", tmp_path)
    assert script(tmp_path).returncode != 0
    shutil.copy(tmp_path / "inputs.npz", tmp_path / "warm_up.npz")
    assert script(tmp_path).returncode == 0


def test_a_refusal_keeps_its_message(tmp_path):
    attncheck("repro", "padding.left-bool/onnx-op+24/ort-cpu/float32", "-o", tmp_path)
    assert np.load(tmp_path / "inputs.npz")["q"].shape == (1, 1, 2, 1)
    assert "inconsistent q_sequence_length" in script(tmp_path).stderr


def test_a_check_that_passes_writes_nothing(tmp_path):
    done = attncheck(
        "repro", "core.plain/onnx-op+25/ort-cpu/float32", "-o", tmp_path / "a", status=1
    )
    assert "does not fail" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_fuzzing_finds_shrinks_and_replays_a_fault_that_no_case_shows(tmp_path):
    env, out = plugged.install(tmp_path, "1.5", at=1), tmp_path / "out.json"
    chosen = ("--runtime", "moody", "-k", "core.plain/onnx-op+25/")
    attncheck("run", *chosen, env=env)
    attncheck("fuzz", *chosen, "--seconds", 3, "--json", out, status=1, env=env, cwd=tmp_path)
    saved = min((tmp_path / "attncheck-fuzz").iterdir())
    failures = [result for result in results(out).values() if result["status"] == "fail"]
    assert "batch 1, heads 1, kv_heads 1, queries 1, keys 1" in failures[0]["detail"]
    attncheck("fuzz", saved, status=1, env=env)
    attncheck("repro", saved, "-o", tmp_path / "repro", env=env)
    assert script(tmp_path / "repro", env).returncode == 1
    cured = plugged.install(tmp_path)
    attncheck("fuzz", saved, env=cured)
    assert script(tmp_path / "repro", cured).returncode == 0
