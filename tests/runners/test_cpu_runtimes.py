"""The whole gate on each runtime that needs no GPU, and the real faults that it must find."""

from functools import cache

import pytest

from attncheck.conformance import gate
from attncheck.conformance.baseline.matching import Baseline
from attncheck.conformance.running import whole_runs

# One process takes these in turn, so that the graphs are exported once.
pytestmark = pytest.mark.xdist_group("every export")


@cache
def report(runtime):
    return gate.run(runtimes=[runtime])


def result(check_id):
    runtime = check_id.split("/")[2].partition("+")[0]
    return next(found for found in report(runtime).results if found.id == check_id)


@pytest.mark.parametrize("runtime", ["ort-cpu", "openvino", "onnx-reference", "torch-cpu"])
def test_the_gate_passes_and_compares_every_family(runtime):
    results = report(runtime).results
    assert [(r.id, r.cause, r.detail) for r in results if r.failed] == []
    assert report(runtime).exit_status == 0
    passed = {tag for r in results if r.status == "pass" for tag in r.tags}
    assert {"causal", "padding", "all-masked", "cross", "cache", "window"} <= passed
    assert all(r.compared and r.ratio <= 1 for r in results if r.status == "pass")


@pytest.mark.parametrize("runtime", ["ort-cpu", "openvino"])
def test_the_safe_route_has_no_deviation(runtime):
    safe = [r for r in report(runtime).results if r.route == "safe" and r.status != "unsupported"]
    assert len(safe) > 900
    assert {r.status for r in safe} == {"pass"}


@pytest.mark.parametrize(
    ("check_id", "cause"),
    [
        ("all-masked.item-bool/dynamo/ort-cpu/float32", "empty-rows-mean"),
        ("all-masked.item-bool/dynamo/openvino/float32", "empty-rows-mean"),
        ("all-masked.item-add/dynamo/onnx-reference/float32", "empty-rows-nan"),
        ("all-masked.item-add/torchscript/ort-cpu/float32", "empty-rows-nan"),
        ("padding.left-bool/dynamo-attention/ort-cpu/float32", "refused"),
        ("causal.square/torchscript/ort-cpu/float16", "wrong-dtype"),
        ("core.scale-negative/dynamo/ort-cpu/float32", "scale-root-nan"),
        ("core.block/manual+mha-torchscript/ort-cpu/float32", "refused"),
        ("all-masked.block-weights/manual+mha/ort-cpu/float32", "empty-rows-nan"),
        ("mask.short-bool/onnx-op+24/ort-cpu/float32", "refused"),
        ("window.symmetric/onnx-op+25/openvino/float32", "window-ignored"),
        ("property.after-one-token/dynamo/openvino/float32", "property-warm-up"),
    ],
)
def test_real_faults_are_found_and_named(check_id, cause):
    assert (result(check_id).status, result(check_id).cause) == ("known", cause)


def test_results_say_what_really_ran():
    widened = result("core.plain/dynamo/ort-cpu/float16")
    assert widened.ran == {"provider": "CPUExecutionProvider", "compute": "float32"}
    assert result("core.plain/ort-fused+mha/ort-cpu/float16").ran["kernel"] == "MultiHeadAttention"
    assert result("core.plain/direct/torch-cpu+flash/bfloat16").ran["kernel"] == "flash"
    assert result("core.plain/dynamo/ort-cpu/bfloat16").status == "unsupported"


def test_the_cause_is_named_without_the_baseline_to_hint_at_it(monkeypatch):
    report("ort-cpu")  # With the baseline, before it is taken away.
    monkeypatch.setattr(whole_runs, "load_baseline", lambda _: Baseline())
    bare = gate.run(runtimes=["ort-cpu"], routes=["dynamo", "onnx-op+24"], dtypes=["float32"])
    failures = [r for r in bare.results if r.failed]
    # With one query, a causal mask that is skipped and one aligned to the last key are the same.
    assert {r.case for r in failures if r.cause != result(r.id).cause} == {
        "cache.one-query-two-keys"
    }
    assert all(result(r.id).cause in (r.cause, *r.also_fits) for r in failures)
    assert {"empty-rows-mean", "scale-root-nan"} <= {r.cause for r in failures}


def test_the_long_tier():
    long = gate.run("length.keys-32k/", runtimes=["ort-cpu"], routes=["safe"])
    assert long.counts() == {"pass": 4, "unsupported": 2}
