"""What an option names is compared, or the check is not green."""

import model_toys as toys
import numpy as np
import pytest
from model_verdicts import assert_fails, assert_passes, causes, not_tested, scenarios

from attncheck.conformance.errors import UsageError


def with_minor_output(path, main, **changes):
    results = f"float[batch, n, 8] {main}, float[batch, n, 8] minor"
    return toys.attention(path, results, f"{main} = Identity(a) minor = Relu(x)", **changes)


def test_a_renamed_output_is_not_left_out_of_the_comparison(judge, path):
    original = with_minor_output(path.with_name("original.onnx"), "y")
    assert_passes(judge(with_minor_output(path, "y"), against=original), "against")
    report = judge(with_minor_output(path, "renamed", scale=2.0), against=original)
    assert_fails(report, "output-unpaired", "'renamed', 'y'")
    with pytest.raises(UsageError, match="no output of the same name"):
        judge(path, against=toys.attention(original))


def test_an_original_that_cannot_be_evaluated(judge, path):
    frozen = "shape = Constant<value_ints = [2, 5, 8]>() y = Reshape(a, shape)"
    original = toys.attention(path.with_name("original.onnx"), after=frozen)
    report = judge(toys.attention(path), against=original)
    assert_fails(report, "original-fails")


def test_a_fused_operator_with_a_bias_of_the_traced_shape(judge, path):
    text = """<ir_version: 10, opset_import: ["": 20, "com.microsoft": 1]>
        g (float[batch, n, 8] x) => (float[batch, n, 8] y) {
            shape = Constant<value_ints = [1, 2, 5, 5]>()
            bias = ConstantOfShape<value = float[1] {0.5}>(shape)
            y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x, "", "", bias)
        }"""
    report = judge(toys.from_text(path, text))
    assert_fails(report, "frozen-axis", "MultiHeadAttention")
    assert_passes(judge(path, sizes={"n": 5}), "batch")


def test_only_an_operators_stated_limit_excuses_its_error(judge, path):
    text = """<ir_version: 10, opset_import: ["": 20, "com.microsoft": 1]>
        g (float[batch, n, 16] x, int64[batch, total] attention_mask,
           float[batch, 2, past, 8] past_key, float[batch, 2, past, 8] past_value)
        => (float[batch, n, 16] y,
            float[batch, 2, total, 8] present_key, float[batch, 2, total, 8] present_value) {
            one = Constant<value_ints = [1]>()
            counts = ReduceSum<keepdims = 0>(attention_mask, one)
            last = Sub(counts, one)
            lengths = Cast<to = 6>(last)
            size = Shape<start = 1>(attention_mask)
            whole = Cast<to = 6>(size)
            y, present_key, present_value = com.microsoft.GroupQueryAttention
                <num_heads = 2, kv_num_heads = 2>(x, x, x, past_key, past_value, lengths, whole)
        }"""
    report = judge(toys.from_text(path, text), padding=["right"])
    assert_passes(report, "right padding", "cached decoding")
    excused = [result for result in report.results if result.status == "unsupported"]
    assert excused
    assert all("only in a batch of one" in result.diagnosis for result in excused)
    assert not causes(judge(path, padding=["empty"]))


def test_some_of_the_inputs_are_completed_and_checked(judge, path):
    more, before = ", float[batch, n, 8] other", "q = Add(x, other)"
    toys.attention(path, more=more, before=before)
    given = np.ones((2, 5, 8))
    assert_passes(judge(path, inputs={"x": given}), "your inputs")
    given[1, 2, 3] = np.nan
    report = judge(path, inputs={"x": given})
    assert_fails(report, "not-finite", "the input 'x'")
    assert scenarios(report, "fail") == {"your inputs", "agreement"}


@pytest.mark.parametrize(
    "given",
    [
        {"attention_mask": [[1, 0, 1, 1, 1]]},
        {"attention_mask": [[1, 0, 1, 1, 1]], "input_ids": [[7, 8]]},
    ],
)
def test_a_mask_alone_tells_the_length_of_the_rest(judge, path, given):
    assert_passes(judge(toys.decoder(path), inputs=given), "your inputs")
    report = judge(toys.decoder(path, fault="length"), inputs=given, padding=["right"])
    assert "your inputs" in scenarios(report, "fail")


def test_a_style_of_padding_that_no_input_can_express(judge, path):
    report = judge(toys.attention(path), padding=["left"])
    assert not causes(report)
    assert report.verdict() == (1, "nothing was compared for the left padding checks on ort-cpu")
    assert "no input is a padding mask" in not_tested(report)


def test_a_decoder_needs_no_mask_for_right_padding(judge, path):
    def body(toy, tokens):
        return toy.stack(toy.embed(tokens), causal=True)

    toys.write(path, body, {"input_ids": (toys.ids(), toys.TOKENS)})
    assert_passes(judge(path, padding=["right"], causal=True), "causal")
    assert judge(path, padding=["left"]).exit_status == 1
