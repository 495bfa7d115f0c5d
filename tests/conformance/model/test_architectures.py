"""Models unlike BERT and GPT-2: healthy, then with the mask taken out of their last layer."""

import model_exports as exports
import onnx
import onnx_ir as ir
import pytest
import torch
import transformers
from model_exports import SIZES, build
from model_verdicts import assert_fails, assert_passes, sites

TRACED = {"dynamo": False, "opset": 17}


def local_window(path):
    return exports.encoder(
        build("modernbert", **SIZES | {"num_hidden_layers": 3}, local_attention=4), path, **TRACED
    )


def zeroed_padding(path):
    model = build("deberta-v2", **SIZES, relative_attention=True, pos_att_type=["p2c", "c2p"])
    return exports.encoder(model, path, **TRACED)


def audio(path):
    model = build("wav2vec2", **SIZES, conv_dim=[8] * 7, num_conv_pos_embedding_groups=4)
    axes = {0: "batch", 1: "samples"}
    inputs = {
        "input_values": (torch.randn(2, 4000), axes),
        "attention_mask": (exports.mask(length=4000), axes),
    }
    outputs = {"states": {0: "batch", 1: "frames"}}
    return exports.export(exports.Named(model, list(inputs)), inputs, outputs, path, **TRACED)


def pairwise_scores(path):
    text, vision = SIZES | {"eos_token_id": 2}, SIZES | {"image_size": 16, "patch_size": 8}
    model = build("siglip", text_config=text, vision_config=vision)
    inputs = {
        "input_ids": (exports.ids(), exports.TOKENS),
        "attention_mask": (exports.mask(), exports.TOKENS),
        "pixel_values": (torch.zeros(2, 3, 16, 16), {0: "images"}),
    }
    outputs = {"logits_per_image": {0: "images", 1: "batch"}}
    return exports.export(exports.Named(model, list(inputs)), inputs, outputs, path, **TRACED)


def unmask_last_layer(path):
    model = ir.load(path)
    softmax = [node for node in model.graph if node.op_type == "Softmax"][-1]
    masking = softmax.inputs[0].producer()
    softmax.replace_input_with(0, masking.inputs[{"Add": 0, "Where": 2}[masking.op_type]])
    ir.save(model, path)
    return path


@pytest.mark.parametrize(
    ("write", "count", "tested"),
    [
        (local_window, 3, "left padding"),
        (zeroed_padding, 2, "right padding"),
        (audio, 2, "batch"),
        (pairwise_scores, 5, "left padding"),
    ],
)
def test_a_mask_that_misses_the_last_layer(judge, path, write, count, tested):
    assert_passes(judge(write(path)), tested)
    assert_fails(judge(unmask_last_layer(path)), "mask-missing", f"site {count} of {count}")


def test_an_encoder_with_a_decoder(judge, path):
    sides = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 4), ("ffn_dim", 48))
    }
    model = build("bart", transformers.AutoModelForSeq2SeqLM, d_model=32, vocab_size=100, **sides)
    report = judge(exports.seq2seq(model, path, **TRACED))
    assert_passes(report, "left padding", "causal")
    assert [site["causal"] for site in sites(report)] == [False, True, False]


def test_shifted_windows_over_an_image(judge, path):
    sizes = {"image_size": 16, "patch_size": 2, "embed_dim": 16, "window_size": 4}
    model = build("swin", depths=[2], num_heads=[2], **sizes)
    assert_passes(judge(exports.vision(model, path, **TRACED)), "batch")


@pytest.mark.parametrize("bits", [8, 4])
def test_a_quantized_decoder_with_a_sliding_window(judge, path, bits):
    from onnxruntime.quantization import QuantType, matmul_nbits_quantizer, quantize_dynamic

    loader = transformers.AutoModelForCausalLM
    model = build("mistral", loader, **SIZES, num_key_value_heads=2, sliding_window=4)
    exports.decoder(model, path, **TRACED)
    if bits == 8:  # test_saturation.py has int8 weights, whose verdict depends on the CPU.
        quantize_dynamic(path, path, ["MatMul"], weight_type=QuantType.QUInt8)
    else:  # At this level the activations are rounded to eight bits too.
        quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
            onnx.load(path), block_size=16, accuracy_level=4
        )
        quantizer.process()
        quantizer.model.save_model_to_file(str(path))
    assert_passes(judge(path), "left padding", "causal", "cached decoding")
    report = judge(unmask_last_layer(path))
    failures = [result for result in report.results if result.failed]
    assert {result.cause for result in failures} == {"mask-missing", "causal-mask-missing"}
    assert all("site 2 of 2" in result.diagnosis for result in failures)
