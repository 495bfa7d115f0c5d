"""A failing file's remedy is followed as it is printed, and the result passes."""

import re
from pathlib import Path

import model_exports as exports
import model_toys as toys
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from model_verdicts import assert_passes, causes
from onnxruntime import quantization
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from attncheck.conformance.baseline.loading import load_baseline
from attncheck.conformance.model.findings import causes as all_causes
from attncheck.conformance.reports.snippets import SNIPPETS, snippet_for
from attncheck.exporters.registry import HOW_TO_TAKE

NEW = Path("new.onnx")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(remedy, **names):
    scope = {"torch": torch, "onnxruntime": onnxruntime, **names}
    assert snippet_for(remedy)
    exec(snippet_for(remedy), scope)
    return scope


def follow(report, cause, **names):
    assert cause in causes(report)
    remedy = next(result.remedy for result in report.results if result.cause == cause)
    assert snippet_for(remedy).splitlines()[-1] in str(report)
    return run(remedy, **names)


class Attending(torch.nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.words = torch.nn.Embedding(100, 32)
        self.attention = torch.nn.MultiheadAttention(32, 4, dropout, batch_first=True)

    def forward(self, input_ids):
        x = self.words(input_ids)
        return self.attention(x, x, x)[0]


def exported(model, **options):
    axes = {"input_ids": exports.TOKENS}
    torch.onnx.export(
        model,
        (exports.ids(),),
        "old.onnx",
        input_names=list(axes),
        dynamic_axes=axes,
        dynamo=False,
        **options,
    )
    return Path("old.onnx")


def test_a_frozen_axis(judge):
    model = Attending().eval()
    report = judge(exported(model))
    follow(report, "frozen-axis", model=model, inputs=(exports.ids(),))
    assert_passes(judge(NEW), "dynamic axes")
    assert judge("old.onnx", sizes={"sequence": 5, "batch": 2}).exit_status == 0


def test_dropout(judge):
    model = Attending(dropout=0.5)
    report = judge(
        exported(model, training=torch.onnx.TrainingMode.TRAINING, do_constant_folding=False),
        sizes={"sequence": 5, "batch": 2},
    )
    follow(report, "dropout-active", model=model, inputs=(exports.ids(),))
    assert_passes(judge(NEW))


def test_a_mask_that_the_optimizer_made_a_length(judge):
    from huggingface_hub import hf_hub_download

    Path("original.onnx").symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    fused = exports.ort_optimized("original.onnx", Path("fused.onnx"))
    follow(judge(fused), "mask-as-length")
    assert_passes(judge(NEW), "left padding")
    assert sum(node.op_type == "Attention" for node in onnx.load(NEW).graph.node) == 6

    NEW.unlink()
    model = transformers.BertModel(
        transformers.BertConfig(num_attention_heads=12, hidden_size=384, num_hidden_layers=1)
    )
    run(all_causes.CONFIG_HEADS.remedy, model=model)
    fused_nodes = [node for node in onnx.load(NEW).graph.node if node.op_type == "Attention"]
    assert {onnx.helper.get_node_attr_value(node, "num_heads") for node in fused_nodes} == {12}


def test_a_softcap_that_sdpa_dropped(judge, monkeypatch):
    """As Transformers 4 did. Later releases refuse."""

    def without_a_cap(*arguments, softcap, **options):
        return sdpa_attention_forward(*arguments, **options)

    monkeypatch.setitem(transformers.AttentionInterface._global_mapping, "sdpa", without_a_cap)
    settings = exports.SIZES | {"num_key_value_heads": 2, "head_dim": 8, "sliding_window": 70}
    model = exports.build("gemma2", transformers.AutoModelForCausalLM, **settings)
    model.config.save_pretrained(".")
    model.config._attn_implementation = "sdpa"
    report = judge(exports.decoder(model, Path("old.onnx"), dynamo=False, opset=17))
    follow(report, "config-softcap", model=model)
    assert_passes(judge(exports.decoder(model, NEW, dynamo=False, opset=17)))


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        feed = {"input_ids": exports.ids(3, 30), "attention_mask": exports.mask(3, 30)}
        self.feeds = iter([{name: tensor.numpy() for name, tensor in feed.items()}])

    def get_next(self):
        return next(self.feeds, None)


def test_quantization(judge):
    original = toys.encoder(Path("original.onnx"))
    quantization.quantize_static(
        original, "old.onnx", Reader(), op_types_to_quantize=["MatMul", "Where", "Softmax", "Div"]
    )
    follow(judge("old.onnx"), "attention-collapsed", calibration_reader=Reader())
    assert_passes(judge(NEW, against=original), "against")
    run(all_causes.INT8_SATURATION.remedy)
    assert_passes(judge(NEW, against=original), "against")
    assert onnx.TensorProto.INT8 not in {
        weight.data_type for weight in onnx.load(NEW).graph.initializer
    }


class Normed(Attending):
    def forward(self, input_ids):
        loud = super().forward(input_ids) * 3000
        wide = loud.float()
        return (wide * wide.pow(2).mean(-1, keepdim=True).rsqrt()).to(loud.dtype)


def test_a_norm_that_a_converter_made_overflow(judge):
    model = Normed().eval()
    converted = exports.ort_float16(exported(model), Path("half.onnx"))
    report = judge(converted, sizes={"sequence": 5, "batch": 2})
    follow(report, "float16-overflow", model=model, inputs=(exports.ids(),))
    assert_passes(judge(NEW), "half precision")


def test_turning_fusions_off():
    toys.encoder(Path("model.onnx"))
    session = run(all_causes.RUNTIME_DIFFERS.remedy)["session"]
    assert session.get_session_options().graph_optimization_level.name == "ORT_DISABLE_ALL"


@pytest.mark.parametrize(
    ("write", "fault", "option", "arguments"),
    [
        (toys.encoder, "length", "--padding right", {"padding": "right"}),
        (toys.decoder, "counts-padding", "--padding right", {"padding": "right"}),
        (toys.encoder, "infinite", "--padding", {"padding": ["right", "left", "holes"]}),
        (
            toys.encoder,
            "all:inverted",
            "--role NAME=hide-mask",
            {"roles": {"attention_mask": "hide-mask"}},
        ),
        (toys.decoder, "not-itself", "--accept", {"baseline": "b.toml", "accept": "meant"}),
    ],
)
def test_an_option_of_ours(judge, path, write, fault, option, arguments):
    failures = [result for result in judge(write(path, fault=fault)).results if result.failed]
    assert failures
    assert all(option in result.remedy for result in failures)
    assert judge(path, **arguments).exit_status == 0


class Sdpa(torch.nn.Module):
    def forward(self, q, mask):
        return torch.nn.functional.scaled_dot_product_attention(q, q, q, mask)


@pytest.mark.parametrize("route", ["safe", "dynamo", "dynamo-attention", "torchscript"])
def test_the_way_to_take_a_route(route):
    mask = torch.ones(1, 1, 3, 3, dtype=torch.bool)
    mask[..., 0, :] = route != "safe"
    inputs = (torch.randn(1, 2, 3, 8), mask)
    run(HOW_TO_TAKE[route], model=Sdpa().eval(), inputs=inputs)
    session = onnxruntime.InferenceSession(NEW)
    feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    np.testing.assert_allclose(session.run(None, feed)[0], Sdpa()(*inputs), atol=1e-5)
    operators = {node.op_type for node in onnx.load(NEW).graph.node}
    assert ("Attention" in operators) == (route == "dynamo-attention")


def test_every_keyword_of_another_tool_has_a_snippet_and_every_snippet_a_use():
    remedies = [
        each.remedy for each in vars(all_causes).values() if isinstance(each, all_causes.Cause)
    ]
    remedies += [*(entry.remedy for entry in load_baseline().shipped), *HOW_TO_TAKE.values()]
    with_keywords = [text for text in remedies if re.search(r"[a-z]=|ORT_|\(\)", text)]
    assert [text for text in with_keywords if not snippet_for(text)] == []
    assert set(map(snippet_for, remedies)) >= set(SNIPPETS.values())
