"""Real float16 arithmetic, and a real fallback, on software Vulkan."""

from needs import vulkan

from attncheck.conformance import gate

pytestmark = vulkan


def run(pattern, route, dtype):
    report = gate.run(pattern, runtimes=["ort-webgpu"], routes=[route], dtypes=[dtype])
    assert [(r.id, r.cause, r.detail) for r in report.results if r.failed] == []
    return report


def test_float16_is_really_float16_and_its_sums_are_caught():
    results = run("/ort-webgpu/", "onnx-op+25", "float16").results
    assert {r.ran["compute"] for r in results if r.compared} == {"float16"}
    assert sum(r.status == "pass" for r in results) > 250
    assert "output-accumulated-in-half" in {r.cause for r in results}


def test_attention_that_lands_on_the_cpu_is_never_a_pass():
    report = run("core.plain/", "onnx-op+24", "float32")
    assert {r.cause for r in report.results} == {"fallback"}
    assert report.verdict() == (1, "nothing was compared")


def test_shape_arithmetic_on_the_cpu_is_no_fallback():
    results = run("causal.square/safe/", "safe", "float32").results
    assert {(r.status, r.ran["provider"]) for r in results} == {("pass", "WebGpuExecutionProvider")}
