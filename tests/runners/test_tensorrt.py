"""TensorRT-RTX really parses and builds without a GPU. Nothing here executes an engine."""

import pytest

from attncheck.conformance import gate
from attncheck.runners.trt_build import covering_profile


def built(pattern, route, dtype):
    report = gate.run(
        pattern, runtimes=["tensorrt-rtx"], routes=[route], dtypes=[dtype], build_only=True
    )
    assert report.verdict() == (3, "graphs were prepared, but no output was judged")
    return report.results


@pytest.mark.xdist_group("every export")
def test_every_safe_graph_builds_and_none_passes():
    results = built(None, "safe", "float16")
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
    (result,) = built("core.fusable/", "onnx-op+24", dtype)
    assert result.ran == {"provider": "tensorrt_rtx", "kernel": kernel, "tf32": tf32}


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("core.softcap", "softcap is not supported"),
        ("cache.decode", "with one output"),
        ("causal.with-bias", "mask cannot be used together"),
        ("core.value-size-larger", "same shape at dimension 3"),
    ],
)
def test_a_declared_limit_keeps_its_real_reason(case, reason):
    (result,) = built(f"{case}/", "onnx-op+24", "float16")
    assert (result.status, reason in result.diagnosis) == ("unsupported", True)
    assert "driver" not in result.diagnosis


def test_any_other_refusal_is_a_failure():
    (result,) = built("core.block/", "manual+mha-torchscript", "float32")
    assert (result.status, result.cause) == ("known", "refused")
    assert "reshap" in result.detail


def test_a_profile_spans_lengths_and_pins_what_fusion_needs():
    axes = {"k": ["batch", "heads", "keys", None], "mask": ["mask_batch", "mask_keys"]}
    assert covering_profile(axes, {"k": (2, 3, 200, 16), "mask": (1, 200)}) == (
        ("k", (1, 3, 1, 16), (8, 3, 512, 16)),
        ("mask", (1, 1), (1, 512)),
    )
