"""A model whose only attention is ONNX's LinearAttention."""

import numpy as np
import onnx
from model_verdicts import assert_passes, causes

TEXT = """
<ir_version: 10, opset_import: ["": 27]>
model (int64[batch, tokens] input_ids, float[batch, 2, 8, 8] past_state)
    => (float[batch, tokens, 16] logits, float[batch, 2, 8, 8] present_state) {{
    {steps}
    gate = Sigmoid (gates)
    decay = Neg (gate)
    logits, present_state = LinearAttention <q_num_heads = 2, kv_num_heads = 2>
        (q, k, v, {state}, decay, gate)
}}
"""


def write(path, state="past_state"):
    random, tables = np.random.default_rng(0), {"q": 16, "k": 16, "v": 16, "gates": 2}
    steps = [f"{name} = Gather ({name}_table, input_ids)" for name in tables]
    steps += ["zero = Constant <value_float = 0.0> ()", "forgotten = Mul (past_state, zero)"]
    model = onnx.parser.parse_model(TEXT.format(steps="\n".join(steps), state=state))
    for name, width in tables.items():
        table = random.normal(size=(50, width)).astype(np.float32) / 4
        model.graph.initializer.append(onnx.numpy_helper.from_array(table, f"{name}_table"))
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def test_it_is_evaluated_by_the_reference_and_decodes_as_it_prefills(judge, path):
    report = judge(write(path))
    assert_passes(report, "agreement")
    assert_passes(report, "cached decoding")


def test_a_state_that_is_dropped_fails(judge, path):
    assert causes(judge(write(path, "forgotten"))) == {"cache-mismatch"}
