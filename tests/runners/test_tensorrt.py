"""TensorRT-RTX really parses and builds without a GPU. Nothing here executes an engine."""

import subprocess
import sys

import pytest

from attncheck.conformance import gate
from attncheck.conformance.plan.inputs import feed_for, golden_for
from attncheck.conformance.plan.plans import make_plan
from attncheck.conformance.plan.selection import Selection
from attncheck.conformance.plan.targets import runtime_target
from attncheck.runners.trt_profiles import covering_profile


def built(pattern, route, dtype):
    report = gate.run(pattern, runtimes="tensorrt-rtx", routes=route, dtypes=dtype, build_only=True)
    assert report.verdict() == (3, "graphs were prepared, but no output was judged")
    return report.results


@pytest.mark.xdist_group("every export")
def test_every_safe_graph_builds_and_none_passes():
    results = built("/tensorrt-rtx/", "safe", "float16")
    assert len(results) > 300
    assert {(r.status, r.diagnosis) for r in results} == {
        ("unavailable", "the engine was built, not executed")
    }


@pytest.mark.parametrize(
    ("dtype", "kernel", "tf32"),
    [
        ("float32", "unfused", "off"),
        ("tf32", "unfused", "on"),
        ("bfloat16", "fused attention", "off"),
    ],
)
def test_the_attention_operator_builds_in_each_precision(dtype, kernel, tf32):
    (result,) = built("core.fusable/*+decomposable/", "onnx-op+24", dtype)
    assert result.ran == {
        "provider": "tensorrt_rtx",
        "kernel": kernel,
        "tf32": tf32,
        "profile": "range",
    }


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("core.softcap", "softcap is not supported"),
        ("core.head-size-3", "a default build does not decompose it"),
        ("cache.decode", "with one output"),
        ("causal.with-bias", "mask cannot be used together"),
        ("core.value-size-larger", "same shape at dimension 3"),
    ],
)
def test_a_declared_limit_keeps_its_real_reason(case, reason):
    (result,) = built(f"{case}/*rtx/", "onnx-op+24", "float16")
    assert (result.status, reason in result.diagnosis) == ("unsupported", True)
    assert "driver" not in result.diagnosis


def test_a_default_build_refuses_float32_attention_as_a_users_would():
    default, decomposable = built("core.fusable/", "onnx-op+24", "float32")
    assert (default.status, decomposable.status) == ("unsupported", "unavailable")


def test_the_default_selection_builds_tens_of_engines_for_every_family():
    def planned(**options):
        target = runtime_target("tensorrt")
        return make_plan(Selection(**options), [target]).checks[target]

    def reach(checks):
        return {
            (key, check.place.dtype)
            for check in checks
            for key in (check.tags[0], check.place.route.name)
        }

    few, every = planned(), planned(all_engines=True)
    assert reach(few) == reach(every)
    assert len(few) < len(every) / 4
    assert planned(patterns=("core.",)) == planned(patterns=("core.",), all_engines=True)
    assert any("long" in check.tags for check in planned(long=True))
    assert len({engine_of(check) for check in few}) < 80


def engine_of(check):
    form = check.signature.form
    shapes = {n: x.shape for n, x in feed_for(golden_for(check).problem, form).items()}
    axes = {n: check.signature.shape(axes) for n, axes in form.inputs.items()}
    names = {n: [a if isinstance(a, str) else None for a in each] for n, each in axes.items()}
    return check.signature, covering_profile(names, shapes)


def test_polygraphy_finds_the_cuda_runtime_of_a_wheel():
    code = """
from attncheck.conformance.cache import default_cache
from attncheck.runners.base import Options
from attncheck.runners.registry import open_runner, runtimes
open_runner(runtimes()["tensorrt-rtx"], Options(default_cache(), build_only=True))
from polygraphy import cuda
print(cuda.wrapper().handle)"""
    assert "nvidia/cu13/lib/libcudart.so.13" in subprocess.check_output(
        [sys.executable, "-c", code], text=True
    )


def test_any_other_refusal_is_a_failure():
    (result,) = built("core.block/*rtx/", "manual+mha-torchscript", "float32")
    assert (result.status, result.cause) == ("known", "refused")
    assert "reshap" in result.detail


def test_a_profile_spans_lengths_and_pins_what_fusion_needs():
    axes = {"k": ["batch", "heads", "keys", None], "mask": ["mask_batch", "mask_keys"]}
    assert covering_profile(axes, {"k": (2, 3, 200, 16), "mask": (1, 200)}) == (
        ("k", (1, 3, 1, 16), (8, 3, 512, 16)),
        ("mask", (1, 1), (1, 512)),
    )
