"""No part of an output excuses another, and every kind of output is judged."""

import model_exports as exports
import model_toys as toys
import pytest
import torch
from model_verdicts import assert_fails, assert_passes, causes, scenarios

LOUD = "offset = Constant<value = float[8] {1000, 0, 0, 0, 0, 0, 0, 0}>()"


def test_minus_infinity_is_no_answer(judge, path):
    after = "zero = Sub(a, a) y = Log(zero)"
    assert_fails(judge(toys.attention(path, after=after)), "not-finite", "Log")


@pytest.mark.parametrize(("kept", "found"), [(0, set()), ("-inf", {"not-finite"})])
def test_logits_may_be_masked_while_some_are_left(judge, path, kept, found):
    fills = ", ".join(["-inf"] * 7 + [str(kept)])
    after = f"fill = Constant<value = float[8] {{{fills}}}>() y = Add(a, fill)"
    assert causes(judge(toys.attention(path, after=after))) == found


def test_large_negative_values_are_compared(judge, path):
    def lowered(file, by):
        after = f"by = Constant<value = float {{{by}}}>() r = Exp(a) y = Mul(r, by)"
        return toys.attention(file, after=after)

    original = lowered(path.with_name("original.onnx"), -1e7)
    assert_fails(judge(lowered(path, -2e7), against=original), "differs-from-original")


def test_a_loud_channel_does_not_hide_a_wrong_scale(judge, path):
    def half(file, scale):
        after = f"{LOUD} half = Cast<to = 10>(offset) y = Add(a, half)"
        return toys.attention(file, "float16[batch, n, 8] y", after, type="float16", scale=scale)

    original = toys.attention(path.with_name("original.onnx"), after=f"{LOUD} y = Add(a, offset)")
    assert_passes(judge(half(path, 0.5), against=original), "against")
    report = judge(half(path, 0.6), against=original)
    assert_fails(report, "differs-from-original", "site 1 of 1")
    assert "y[:, :, " in next(result.detail for result in report.results if result.failed)


def test_an_output_that_is_all_noise_is_not_vouched_for_by_another(judge, path):
    after = """y = Identity(a)
        big = Constant<value = float {1e9}>() loud = Mul(a, big) noise = Sin(loud)"""
    results = "float[batch, n, 8] y, float[batch, n, 8] noise"
    original = toys.attention(path.with_name("original.onnx"), results, after, scale=0.5000001)
    report = judge(toys.attention(path, results, after), against=original)
    assert not causes(report)
    assert report.exit_status == 1
    assert "against" in scenarios(report, "unsupported")


@pytest.mark.parametrize("results", ["", "float[batch, n, 8] y, "])
def test_labels_are_compared(judge, path, results):
    def labelled(file, operator):
        after = f"y = Identity(a) label = {operator}<axis = 2, keepdims = 0>(a)"
        return toys.attention(file, f"{results}int64[batch, n] label", after)

    original = labelled(path.with_name("original.onnx"), "ArgMax")
    assert_passes(judge(labelled(path, "ArgMax"), against=original), "against", "batch")
    report = judge(labelled(path, "ArgMin"), against=original)
    assert_fails(report, "differs-from-original", "after the last attention site")


def test_a_label_may_flip_only_at_a_tie(judge, path):
    def tagger(file, shift=0):
        def body(toy, tokens, real):
            scores = toy.head(toy.stack(toy.embed(tokens), real.bool())) / 8 + 4
            labels = scores.argmax(-1)
            return torch.cat([labels[:, :1] + shift, labels[:, 1:]], 1)

        return toys.write(file, body, toys.token_inputs())

    original = tagger(path.with_name("original.onnx"))
    assert_passes(judge(exports.ort_float16(original, path), against=original), "against")
    assert_fails(judge(tagger(path, shift=1), against=original), "differs-from-original")


def test_a_pooler_of_a_padded_token_excuses_only_itself(judge, path):
    report = judge(toys.pooling(path))
    assert_passes(report, "left padding")
    assert any("reads the first or last" in (result.note or "") for result in report.results)
    report = judge(toys.pooling(path, lambda states, real: states.mean(1) / 100), padding=["left"])
    assert_fails(report, "padding-leak", "ReduceMean")
