"""Comparing two files, the user's own inputs, and the options that overrule a guess."""

import model_exports as exports
import model_toys as toys
import numpy as np
import onnx
import pytest
from model_verdicts import assert_fails, assert_passes, not_tested, scenarios, sites
from onnx import helper, numpy_helper

from attncheck.conformance.errors import UsageError


def test_a_sound_conversion_agrees_with_its_original(judge, path):
    converted = exports.ort_float16(toys.encoder(path), path.with_name("half.onnx"))
    assert_passes(judge(converted, against=path), "against", "half precision")


def test_a_changed_weight_shows_only_against_the_original(judge, path):
    model = onnx.load(toys.encoder(path))
    (bias,) = (t for t in model.graph.initializer if t.name == "layers.1.v.bias")
    bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + 0.01, bias.name))
    onnx.save(model, changed := path.with_name("changed.onnx"))
    assert_passes(judge(changed))
    assert_fails(judge(changed, against=path), "differs-from-original", "site 2 of 3")


def test_an_export_that_lost_its_mask_input(judge, path):
    lost = toys.encoder(path.with_name("lost.onnx"), fault="all:no-mask")
    assert "no input is a padding mask" in not_tested(judge(lost))
    assert_fails(judge(lost, against=toys.encoder(path)), "input-dropped", "attention_mask")


def test_own_inputs_are_checked_as_they_are(judge, path):
    given = path.with_name("given.npz")
    np.savez(given, input_ids=[[5, 6, 7, 8]], attention_mask=[[0, 1, 1, 1]])
    report = judge(toys.encoder(path, fault="length"), inputs=given, padding=["right"])
    assert_fails(report, "mask-as-length", "site 2 of 3")
    assert scenarios(report, "fail") == {"your inputs"}


def test_causal_overrules_what_the_graph_shows(judge, path):
    assert_fails(judge(toys.encoder(path), causal=True), "causal-mask-missing", "site 1 of 3")
    toys.encoder(path, causal=True, fault="not-causal")
    assert_fails(judge(path), "causal-mask-missing", "site 2 of 3")
    assert_passes(judge(path, causal=False))


def test_an_unclear_input_names_the_option_that_settles_it(judge, path):
    before = "f = Cast<to = 1>(extra) q = Add(x, f)"
    toys.attention(path, more=", int64[batch, n, 8] extra", before=before)
    with pytest.raises(UsageError, match="--role extra=ROLE"):
        judge(path)
    assert_passes(judge(path, roles={"extra": "zeros"}), "batch")


def test_a_size_that_is_pinned_is_not_varied(judge, path):
    assert_passes(judge(toys.encoder(path, fault="frozen"), sizes={"sequence": 5}), "left padding")


def test_a_site_inside_a_function(judge, path):
    model = onnx.load(toys.encoder(path, fault="no-mask"))
    graph, names = model.graph, [t.name for t in (*model.graph.input, *model.graph.initializer)]
    model.functions.append(
        helper.make_function("own", "Body", names, ["out"], graph.node, model.opset_import)
    )
    del graph.node[:]
    graph.node.append(helper.make_node("Body", names, ["out"], domain="own"))
    model.opset_import.append(helper.make_opsetid("own", 1))
    model.ir_version = 10
    onnx.save(model, path)
    report = judge(path)
    assert_fails(report, "mask-missing", "site 2 of 3")
    assert len(sites(report)) == 3


def test_dropout_left_on(judge, path):
    before = """rate = Constant<value = float {0.5}>() on = Constant<value = bool {1}>()
        q = Dropout(x, rate, on)"""
    toys.attention(path, before=before)
    assert_fails(judge(path), "dropout-active", "Dropout")


def test_a_random_output_is_left_out_and_is_not_enough_for_a_pass(judge, path):
    before = "noise = RandomNormalLike(x) q = Add(x, noise)"
    toys.attention(path, before=before)
    assert_fails(judge(path), "random-outputs", "RandomNormalLike")
    model = onnx.load(toys.encoder(path))
    model.graph.node.append(helper.make_node("RandomNormalLike", ["out"], ["noise"]))
    model.graph.output.append(helper.make_value_info("noise", model.graph.output[0].type))
    onnx.save(model, path)
    report = judge(path)
    assert_passes(report, "batch")
    assert "noise (random)" in not_tested(report)
