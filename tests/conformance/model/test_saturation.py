"""On a CPU without VNNI, ONNX Runtime's products of uint8 and int8 saturate."""

import model_toys as toys
import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from model_verdicts import assert_passes, causes
from onnxruntime import quantization

from attncheck.conformance.model import fix_model
from attncheck.conformance.model.evaluate.stepper import stepper_for
from attncheck.conformance.model.graph.signed_weights import make_unsigned, with_signed_weights

HEAD = """
<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
m (uint8[1, 2] a) => (float[1, 2] y)
<int8[2, 2] b = {127, -128, 127, -128}, float one = {1}, float[2] ones = {1, 1}, int8 zero = {0}>
"""
PRODUCTS = {
    "no zero point": "p = MatMulInteger(a, b) y = Cast<to = 1>(p)",
    "a zero point": 'p = MatMulInteger(a, b, "", zero) y = Cast<to = 1>(p)',
    "fused": "y = com.microsoft.MatMulIntegerToFloat(a, b, one, ones)",
    "dynamic": "x = Cast<to = 1>(a) y = com.microsoft.DynamicQuantizeMatMul(x, b, ones)",
    "quantizers": "x = DequantizeLinear(a, one) w = DequantizeLinear(b, ones) y = MatMul(x, w)",
}
FEED = {"a": np.full((1, 2), 255, np.uint8)}
EXACT = [[2 * 255 * 127, 2 * 255 * -128]]


def product(form):
    return onnx.parser.parse_model(f"{HEAD} {{ {PRODUCTS[form]} }}")


def on_ort(model):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, FEED)[0].tolist()


@pytest.mark.parametrize("form", PRODUCTS)
def test_the_graphs_own_evaluation_is_exact(form, path):
    onnx.save(product(form), path)
    assert stepper_for(path).run(FEED)["y"].tolist() == EXACT


@pytest.mark.parametrize("form", PRODUCTS)
def test_unsigned_weights_mean_the_same(form):
    model = ir.from_proto(product(form))
    (node,) = with_signed_weights(model)
    make_unsigned([node])
    assert not with_signed_weights(model)
    assert on_ort(ir.to_proto(model)) == EXACT


def test_a_runtime_is_blamed_just_where_it_saturates(judge, path):
    quantization.quantize_dynamic(toys.crossing(path), path, ["MatMul"])
    report = judge(path, ["ort-cpu", "openvino"])
    if on_ort(product("no zero point")) == EXACT:
        assert_passes(report, "batch", "agreement")
        return
    assert causes(report) == {"int8-saturation"}
    assert {result.runtime for result in report.results if result.failed} == {"ort-cpu"}
    assert any(line.startswith("To repair int8-saturation") for line in report.context.remarks)
    assert fix_model(path, path.with_name("fixed.onnx"), ["ort-cpu"]).exit_status == 0
