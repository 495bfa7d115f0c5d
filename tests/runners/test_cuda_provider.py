"""ONNX Runtime's real CUDA provider on a stand-in for the GPU. No value is tested here."""

import os
import subprocess
import sys
from collections import defaultdict
from contextlib import closing

import cuda_stand_in
import needs
import pytest
from running import ROOT, attncheck, results

from attncheck.conformance.plan.checks import find, with_problem
from attncheck.conformance.plan.graphs import Graphs
from attncheck.conformance.plan.inputs import golden_for
from attncheck.conformance.plan.targets import runtime_target
from attncheck.conformance.reproduce.writing import write_reproducer
from attncheck.conformance.results.environment import RuntimeInfo
from attncheck.exporters.registry import ROUTES
from attncheck.runners.parameters import CONVENTIONS

ABOUT = {"version": "any", "device": "none"}
pytestmark = [needs.cuda_provider, pytest.mark.xdist_group("every export")]
NOT_WHOLE = ("onnx-op+25", *CONVENTIONS.values())


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return cuda_stand_in.install(tmp_path_factory.mktemp("gpu"))


def placed(folder, env, *selection, status=3):
    report = folder / "placed.json"
    options = ("--runtime", "ort-cuda", "--build-only", "--json", report)
    attncheck("run", *options, *selection, status=status, env=env)
    return results(report)


@pytest.fixture(scope="module")
def everything(env, tmp_path_factory):
    """But for most of opset 25, whose shapes would be garbage that can fill the memory."""
    patterns = [f"/{route}/ort-cuda/" for route in ROUTES if route not in NOT_WHOLE]
    patterns += ["core.plain/onnx-op+25/ort-cuda/", "/onnx-op+25/ort-cuda/bfloat16"]
    selection = [word for pattern in patterns for word in ("-k", pattern)]
    return placed(tmp_path_factory.mktemp("placed"), env, *selection)


def test_no_graph_fails_for_a_declared_limit(everything):
    assert len(everything) > 6000
    failures = {name: r for name, r in everything.items() if r["status"] in ("fail", "error")}
    assert failures == {}


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ("core.weights/onnx-op+24/ort-cuda/float16", "Only kNone and kQK output modes"),
        ("cache.decode/ort-fused+gqa/ort-cuda/float32", "has no float32 kernel"),
        ("core.plain/onnx-op+25/ort-cuda/bfloat16", "kernel for ReduceMax"),
    ],
)
def test_a_declared_limit_has_its_reason(everything, check, reason):
    assert everything[check]["status"] == "unsupported"
    assert reason in everything[check]["diagnosis"]


def test_the_hard_cases_reach_each_kernel(everything):
    reached = defaultdict(set)
    for name, result in everything.items():
        if "/onnx-op+24/" in name and result["dtype"] == "float16":
            reached[result["ran"].get("kernel")].add(result["tags"][0])
    assert {"all-masked", "cache", "causal", "length", "numerics"} <= reached["flash_attention"]
    assert {"all-masked", "causal", "padding", "window"} <= reached["efficient_attention"]
    assert {"all-masked", "cache", "mask", "padding"} <= reached["math"]
    expanded = everything["core.plain/onnx-op+25/ort-cuda/float16"]
    assert expanded["ran"]["kernel"] == "plain operators"


def test_a_float8_cache_reaches_a_kernel(everything):
    assert (
        everything["quantised.float8-tensor-decode/ort-fused+gqa/ort-cuda/float16"]["status"]
        == "unavailable"
    )


def test_cases_are_shaped_for_cudnn(env, tmp_path):
    """It is chosen, and then fails, as the stand-in cannot make its graphs."""
    selection = ("--route", "onnx-op+24", "--dtype", "float16", "-k", "cache.static*/ort-cuda/")
    found = placed(tmp_path, env | {"STAND_IN_CUDNN": "1"}, *selection, status=1)
    assert sum(r["ran"].get("kernel") == "cudnn_flash_attention" for r in found.values()) >= 6


def test_the_stand_in_never_gives_a_pass(everything, env):
    assert not [r for r in everything.values() if r["status"] == "pass" or r["compared"]]
    zeros = ("--runtime", "ort-cuda", "-k", "all-masked.everything-bool/onnx-op+24/")
    assert "the GPU computes nothing" in attncheck("run", *zeros, status=3, env=env).stdout


def test_a_sticky_error_costs_one_check(env, tmp_path):
    (trigger := tmp_path / "fault").touch()
    selection = ("--route", "onnx-op+24", "--dtype", "float16", "-k", "length.*/ort-cuda/", "-j", 1)
    found = placed(tmp_path, env | {"STAND_IN_FAULT": str(trigger)}, *selection, status=1)
    (failure,) = (result for result in found.values() if result["status"] == "fail")
    assert "CUDA failure 700" in failure["detail"]


def test_the_tensorrt_provider_is_shown_pips_libraries(env, tmp_path):
    def reason(env):
        return attncheck("doctor", "--runtime", "ort-tensorrt", status=3, env=env).stdout

    assert "libnvinfer.so.10: cannot open" in reason(env)
    cuda_stand_in.add_tensorrt(tmp_path)
    path = f"{tmp_path / 'site'}:{env['PYTHONPATH']}"
    assert "cannot open" not in reason(env | {"PYTHONPATH": path})


def reproduced(folder, env, check, **found):
    """The last words of the script for a failure that no stand-in could produce."""
    check = find(check)
    check = with_problem(check, golden_for(check).problem)
    with closing(Graphs(1)) as graphs:
        graph = graphs[check.signature]
    write_reproducer(
        folder,
        check,
        check.result("fail", diagnosis="wrong", detail="somewhere", **found),
        graph,
        runtime_target(check.place.runtime.name),
        RuntimeInfo(ABOUT),
    )
    done = subprocess.run(
        [sys.executable, folder / "repro.py"], env=env, capture_output=True, text=True
    )
    return done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("dtype", "said"),
    [
        ("float32", "GroupQueryAttention ran on CPUExecutionProvider"),
        ("float16", "out[0, 0, 0, 0]: got"),
    ],
)
def test_a_reproducer_blames_attention_on_the_cpu_and_not_shapes(env, tmp_path, dtype, said):
    check = f"cache.decode/ort-fused+gqa/ort-cuda/{dtype}"
    assert reproduced(tmp_path, env, check, cause="fallback").startswith(said)


def test_a_reproducer_builds_for_the_shapes_that_the_run_did(tmp_path):
    check = "core.plain/dynamo/tensorrt-rtx/float16"
    said = reproduced(tmp_path, os.environ, check, cause="wrong-values", ran={"profile": "range"})
    assert 'add("k", (1, 3, 1, 16), (8, 3, 128, 16), ' in (tmp_path / "repro.py").read_text()
    assert "Invalid Engine" in said  # All goes well until it asks for this machine's GPU.


def test_make_gpu_says_why_each_runtime_is_left_out(env, tmp_path):
    command = [sys.executable, ROOT / "tools/gpu.py", tmp_path / "results.json"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 3, done
    assert "TensorRT-RTX has no target for stand-in, of compute capability 9.0" in done.stdout
    assert "No GPU runtime has run." in done.stdout
