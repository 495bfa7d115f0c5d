"""The ways in which decoders and encoders are shipped: healthy, and with a fault of each."""

import model_decoders as decoders
import model_toys as toys
import onnx
import pytest
from model_verdicts import assert_fails, assert_passes, causes, not_tested, remarks


def cases(report):
    return {result.case for result in report.results if result.status == "pass"}


@pytest.mark.parametrize(
    ("write", "tested", "fault", "cause"),
    [
        (
            decoders.with_a_state,
            "cached-decoding-right-padding",
            "state",
            "padding-spoils-decoding",
        ),
        (decoders.with_a_static_cache, "cached-decoding-unused-slots", "last-slot", "unused-slots"),
        (decoders.packed, "packed-sequences-neighbours", "one-image", "packed-leak"),
    ],
)
def test_an_interface(judge, path, write, tested, fault, cause):
    report = judge(write(path))
    assert_passes(report)
    assert tested in cases(report)
    assert cause in causes(judge(write(path, fault=fault)))


def test_embeddings_three_axes_of_positions_and_the_last_logits(judge, path):
    report = judge(decoders.of_embeddings(path, window=100))
    assert_passes(report, "left padding", "cached decoding", "lengths")
    wrong = decoders.of_embeddings(path, window=100, fault="window-ignores-cache")
    assert_fails(judge(wrong), "cache-window")


def test_attention_that_is_not_recognised_still_has_its_properties_checked(judge, path):
    def unrecognised(file):
        model = onnx.load(file)
        for index, node in reversed(list(enumerate(model.graph.node))):
            if node.op_type == "Softmax":
                scores, node.input[0] = node.input[0], f"odd{index}"
                model.graph.node.insert(index, onnx.helper.make_node("Floor", [scores], node.input))
        onnx.save(model, file)
        return file

    report = judge(unrecognised(toys.encoder(path)))
    assert_passes(report, "left padding", "batch")
    assert "no site was recognised" in not_tested(report)
    assert judge(unrecognised(toys.encoder(path, fault="no-mask"))).exit_status == 1


@pytest.mark.parametrize("fault", ["", "no-offset"])
def test_a_decoder_in_two_files(judge, path, fault):
    first, later = path.with_name("decoder.onnx"), path.with_name("decoder_with_past.onnx")
    toys.in_two_files(first, later, fault)
    model = onnx.load(later)
    del model.graph.output[-2:]  # Only the first step gives the cache of cross-attention.
    onnx.save(model, later)
    report = judge(later)
    assert "on the cache from decoder.onnx" in remarks(report)
    assert causes(report) == ({"cache-mismatch", "cache-position"} if fault else set())


def test_a_static_mask_that_is_shifted_by_the_new_tokens_is_misaligned_and_not_missing(judge, path):
    report = judge(decoders.with_a_static_cache(path, fault="mask-shifted"))
    causes = {result.cause for result in report.results if result.failed}
    assert "cache-alignment" in causes
    assert "causal-mask-missing" not in causes
