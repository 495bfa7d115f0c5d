"""The reference evaluates fused operators. A right runtime agrees, and a wrong one is blamed."""

import model_toys as toys
import needs
import numpy as np
import onnxruntime
import pytest
from model_verdicts import assert_passes, not_tested
from running import attncheck, results

from attncheck.conformance.model.evaluate import fused_sites
from attncheck.conformance.model.evaluate.stepper import stepper_for

RANDOM = np.random.default_rng(0)
GQA = "com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {}>"
MHA = "com.microsoft.MultiHeadAttention<num_heads = 2, {}>"


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def ints(values):
    return np.array(values, np.int32)


def grouped(queries, last_keys, total, slots, **more):
    rows = len(last_keys)
    past = {name: floats(rows, 2, slots, 16) for name in ("past_key", "past_value")}
    new = {
        "q": floats(rows, queries, 64),
        "k": floats(rows, queries, 32),
        "v": floats(rows, queries, 32),
    }
    return new | past | {"last": ints(last_keys), "total": ints(total)} | more


ANGLES = floats(40, 8)
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}
QKV = {name: floats(2, 5, 16) for name in "qkv"}
HEADS = {name: floats(2, 2, 5, 8) for name in "qkv"}
PAST = {name: floats(2, 2, 3, 8) for name in ("past_key", "past_value")}
PADDING = ints([[1, 1, 0, 1, 1], [0, 1, 1, 1, 1]])


@pytest.mark.parametrize(
    ("operator", "feed"),
    [
        (GQA.format("softcap = 2.0, local_window_size = 3"), grouped(6, [5, 5], 6, 0)),
        (GQA.format("do_rotary = 1"), grouped(1, [7, 3], 8, 12, **TABLES)),
        (GQA.format("do_rotary = 1, rotary_interleaved = 1"), grouped(3, [9], 10, 7, **TABLES)),
        (GQA.format("smooth_softmax = 1"), grouped(4, [3], 4, 0)),
        (GQA.format("scale = 0.1"), grouped(4, [3], 4, 0, **dict.fromkeys("abcd"), sink=floats(4))),
        (GQA.format("local_window_size = 4, sliding_window_cache = 1"), grouped(1, [20], 21, 4)),
        (MHA.format("scale = 0.3"), QKV | {"bias": floats(48), "padding": PADDING}),
        (
            MHA.format("unidirectional = 1"),
            QKV | {"a": None, "b": None, "c": floats(2, 1, 5, 8)} | PAST,
        ),
        (
            "com.microsoft.Attention<num_heads = 2>",
            {"x": floats(2, 5, 16), "w": floats(16, 48) / 4, "b": floats(48), "n": ints([5, 2])},
        ),
        ("Attention<is_causal = 1, softcap = 3.0>", HEADS | {"mask": floats(5, 8)} | PAST),
        ("Attention<is_causal = 1>", HEADS | dict.fromkeys("abc") | {"valid": np.array([5, 3])}),
        ("Attention<q_num_heads = 2, kv_num_heads = 2, left_window_size = 1>", QKV),
    ],
)
@pytest.mark.parametrize("at_once", [2**22, 8])
def test_the_reference_gives_what_the_operator_gives(path, monkeypatch, operator, feed, at_once):
    monkeypatch.setattr(fused_sites, "_SCORES_AT_ONCE", at_once)
    given = {name: array for name, array in feed.items() if array is not None}
    declared = ", ".join(
        f"{str(x.dtype).replace('float32', 'float')}{list(x.shape) or ''} {name}"
        for name, x in given.items()
    )
    names = ", ".join(name if name in given else '""' for name in feed)
    caches = ", key, value" if "past_key" in feed else ""
    text = f"""<ir_version: 10, opset_import: ["": 25, "com.microsoft": 1]>
        g ({declared}) => (float[] y) {{ y{caches} = {operator}({names}) }}"""
    stepper = stepper_for(toys.from_text(path, text))
    (site,) = stepper.network.sites
    assert site.operands(list(feed.values())) is not None
    (expected,) = onnxruntime.InferenceSession(path).run(None, given)
    np.testing.assert_allclose(stepper.run(given)["y"], expected, atol=1e-5)
    monkeypatch.setattr(stepper.kernels, "apply", lambda node, arguments: [expected + 0.01])
    np.testing.assert_allclose(stepper.run(given)["y"], expected, atol=1e-5)


BIASED = """<ir_version: 10, opset_import: ["": 20, "com.microsoft": 1]>
    g (float[batch, n, 8] x, float[batch, 1, n, n] attention_mask) => (float[batch, n, 8] y) {
        y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x, "", "", attention_mask)
    }"""


@needs.old_ort
def test_a_release_that_misreads_a_bias_is_blamed_and_the_file_is_not(judge, path):
    assert_passes(judge(toys.from_text(path, BIASED)), "left padding")
    env, report = {"PYTHONPATH": str(needs.TOOLS / "ort-old")}, path.with_name("report.json")
    attncheck(
        "model", path, "--runtime", "ort-cpu", "--json", report, status=1, env=env, cwd=path.parent
    )
    assert {r["cause"] for r in results(report).values() if r["cause"]} == {"runtime-differs"}


def test_a_setting_that_the_reference_does_not_know_is_said(judge, path):
    text = """<ir_version: 10, opset_import: ["": 23]>
        g (float[batch, 2, n, 8] x) => (float[batch, 2, n, 8] y) {
            y, "", "", scores = Attention(x, x, x)
        }"""
    assert "Attention against the reference" in not_tested(judge(toys.from_text(path, text)))
