"""Quantization gets an allowance, and the allowance has a ceiling."""

import model_toys as toys
import numpy as np
import onnx
import pytest
from model_exports import ids, mask
from model_verdicts import assert_fails, assert_passes, causes, sites
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from attncheck.conformance.model.evaluate import wide_products
from attncheck.conformance.model.evaluate.stepper import stepper_for


def notes(report):
    return " ".join(result.note or "" for result in report.results)


def calibrated(source, target, form, operators):
    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{"input_ids": ids(3, 30).numpy(), "attention_mask": mask(3, 30).numpy()}])

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static(
        source, target, Reader(), quantization.QuantFormat[form], operators
    )
    return target


def in_four_bits(source, target, **options):
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))
    return target


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_masks_fill_must_not_set_the_step_of_the_logits(judge, path, form):
    original, target = toys.encoder(path), path.with_name("int8.onnx")
    report = judge(calibrated(original, target, form, ["MatMul"]), against=original)
    assert_passes(report, "left padding", "against")
    assert len(sites(report)) == 3
    report = judge(calibrated(original, target, form, ["MatMul", "Where", "Softmax", "Div"]))
    assert "attention-collapsed" in causes(report)


def test_four_bit_weights_get_an_allowance_that_hides_no_other_fault(judge, path):
    original, target = toys.encoder(path), path.with_name("q4.onnx")
    report = judge(in_four_bits(original, target), against=original)
    assert_passes(report, "against")
    assert "Quantization costs out" in notes(report)
    wrong = toys.encoder(path.with_name("wrong.onnx"), fault="all:huge-scores")
    assert "differs-from-original" in causes(judge(in_four_bits(wrong, target), against=original))


@pytest.mark.parametrize("is_symmetric", [True, False])
def test_four_bit_weights_in_bands_give_the_same_product(path, monkeypatch, is_symmetric):
    stepper = stepper_for(in_four_bits(toys.encoder(path), path, is_symmetric=is_symmetric))
    feed = {"input_ids": ids().numpy(), "attention_mask": mask().numpy()}
    whole = stepper.run(feed)["out"]
    monkeypatch.setattr(wide_products, "WEIGHTS_AT_ONCE", 12 * toys.WIDTH)
    assert any(map(wide_products.is_wide, stepper.network.nodes))
    np.testing.assert_allclose(stepper.run(feed)["out"], whole, atol=1e-5)


def test_openvino_does_not_quantize_more_than_the_file_does(judge, path):
    assert_passes(judge(in_four_bits(toys.encoder(path), path), ["openvino"]))


def test_an_input_that_is_quantized_at_once(judge, path):
    unsigned = quantization.QuantType.QUInt8  # test_saturation.py has int8.
    quantization.quantize_dynamic(toys.crossing(path), path, ["MatMul"], weight_type=unsigned)
    report = judge(path)
    assert_passes(report, "batch", "left padding")
    assert "with its neighbours" in notes(report)


def test_a_file_whose_noise_drowns_its_outputs(judge, path):
    after = "big = Constant<value = float {1e9}>() loud = Mul(a, big) y = Sin(loud)"
    assert_fails(judge(toys.attention(path, after=after)), "tolerance-too-wide")


WITH_A_CACHE = """
<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
m (float[batch, n, 32] x, int64[batch, total] attention_mask,
   int8[batch, 2, past, 16] past_key_0, int8[batch, 2, past, 16] past_value_0)
  => (float[batch, n, 32] y,
      int8[batch, 2, total, 16] present_key_0, int8[batch, 2, total, 16] present_value_0) {
    axes = Constant <value_ints = [1]> ()
    one = Constant <value_int = 1> ()
    counts = ReduceSum <keepdims = 0> (attention_mask, axes)
    lasts = Sub (counts, one)
    last_keys = Cast <to = 6> (lasts)
    shape = Shape (attention_mask)
    length = Gather (shape, one)
    total = Cast <to = 6> (length)
    scale = Constant <value_floats = [0.03]> ()
    y, present_key_0, present_value_0 = com.microsoft.GroupQueryAttention <
        num_heads = 2, kv_num_heads = 2, kv_cache_bit_width = 8,
        k_quant_type = "PER_TENSOR", v_quant_type = "PER_TENSOR"
    > (x, x, x, past_key_0, past_value_0, last_keys, total, "", "", "", "", "", scale, scale)
}"""


def test_a_cache_of_codes_needs_no_option(judge, path):
    onnx.save(onnx.parser.parse_model(WITH_A_CACHE), path)
    assert_passes(judge(path), "cached decoding")
