"""`fix` cures a fault, keeps its promises, or says why it does not."""

import json
import shlex

import model_decoders as decoders
import model_exports as exports
import model_toys as toys
import onnx
import pytest
import transformers
from model_exports import SIZES, build
from running import attncheck, refused

from attncheck.conformance.model import fix, fix_model, one_file
from attncheck.conformance.model.evaluate.stepper import stepper_for


@pytest.fixture
def mend(judge, monkeypatch, tmp_path):
    """It checks the promises that hold for every repair."""
    monkeypatch.setattr(fix, "Worker", one_file.Worker)

    def run(file, runtimes=("ort-cpu",), **options):
        stepper_for.cache_clear()
        before, others, output = file.read_bytes(), set(tmp_path.iterdir()), tmp_path / "out.onnx"
        repair = fix_model(file, output, runtimes, **options)
        assert file.read_bytes() == before
        new = {each.name for each in set(tmp_path.iterdir()) - others}
        assert new - {"out.onnx.data"} == {"out.onnx"} if repair.written else not new
        if repair.written:
            onnx.checker.check_model(output, full_check=True)
            old, new = onnx.load(file).graph, onnx.load(output).graph
            assert ([*old.input], [*old.output]) == ([*new.input], [*new.output])
            assert judge(output, runtimes, **options).exit_status == 0
        return repair

    return run


def assert_cured(repair, *words):
    assert (repair.exit_status, repair.uncured) == (0, [])
    assert all(word in str(repair) for word in words), str(repair)


@pytest.mark.parametrize(
    ("write", "options", "words"),
    [
        (toys.encoder, {"fault": "infinite"}, "gives zeros"),
        (toys.encoder, {"fault": "infinite", "spelling": "exp"}, "gives zeros"),
        (toys.decoder, {"fault": "infinite"}, "gives zeros"),
        (toys.encoder, {"fault": "weak"}, "fill of -3"),
        (toys.encoder, {"fault": "weak", "half": True}, "fill of -3"),
        (toys.encoder, {"fault": "all:huge-scores"}, "fill of -10000"),
        (toys.encoder, {"fault": "length"}, "in place of a length"),
        (toys.encoder, {"fault": "no-mask"}, "site 2 of 3"),
        (toys.encoder, {"fault": "no-mask", "spelling": "exp"}, "site 2 of 3"),
        (toys.encoder, {"fault": "no-mask", "spelling": "sdpa"}, "site 2 of 3"),
        (toys.decoder, {"fault": "no-mask"}, "gets attention_mask"),
        (toys.decoder, {"fault": "not-causal"}, "as the others are"),
        (toys.crossing, {"fault": "length"}, "gets c"),
        (toys.merged, {"fault": "length"}, "gets encoder_attention_mask"),
        (toys.decoder, {"fault": "counts-padding"}, "leave out the padding"),
        (toys.encoder, {"fault": "all:overflow", "half": True}, "in float32"),
        (toys.encoder, {"fault": "squares", "half": True}, "in float32"),
        (toys.encoder, {"fault": "tiny", "half": True}, "in float32"),
        (decoders.usual, {"fault": "half-positions"}, "angles are in float32"),
    ],
)
def test_a_planted_fault_is_cured(mend, path, write, options, words):
    assert_cured(mend(write(path, **options)), words, "FIXED")


def mistral(**settings):
    settings = SIZES | {"num_key_value_heads": 2, "max_position_embeddings": 200} | settings
    return build("mistral", transformers.AutoModelForCausalLM, **settings)


def test_a_window_that_only_the_source_has(mend, path):
    exports.decoder(mistral(sliding_window=None), path)
    assert_cured(mend(path, against=mistral(sliding_window=70)), "a window of 70")


def test_the_scale_and_the_cap_of_the_config(mend, path):
    config = {"model_type": "gemma2", "num_hidden_layers": 2, "num_attention_heads": 2}
    config |= {"query_pre_attn_scalar": 100, "attn_logit_softcapping": 5.0}
    config |= {"layer_types": ["full_attention"] * 2}
    path.with_name("config.json").write_text(json.dumps(config))
    assert_cured(mend(decoders.usual(path)), "scale is 0.1", "capped at 5")


def test_a_mask_that_onnx_runtime_will_not_broadcast(mend, path):
    toys.from_text(
        path,
        """<ir_version: 10, opset_import: ["": 23]>
        g (float[batch, n, 8] x, bool[batch, n] attention_mask) => (float[batch, n, 8] y) {
            axes = Constant <value_ints = [1, 2]> ()
            mask = Unsqueeze(attention_mask, axes)
            y = Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x, mask)
        }""",
    )
    assert_cured(mend(path), "a row for each query", "refused before")


def test_a_rotary_table_with_one_row(mend, path):
    toys.from_text(
        path,
        """<ir_version: 10, opset_import: ["": 23]>
        g (float[batch, n, 16] x) => (float[batch, n, 16] y)
        <int64 zero = {0}, int64 one = {1}, int64[3] column = {1, -1, 1},
         float[4] frequencies = {1, 0.1, 0.01, 0.001}> {
            shape = Shape(x)
            length = Gather(shape, one)
            counted = Range(zero, length, one)
            wide = Cast<to = 1>(counted)
            positions = Reshape(wide, column)
            angles = Mul(positions, frequencies)
            cos = Cos(angles)
            sin = Sin(angles)
            q = RotaryEmbedding<num_heads = 2>(x, cos, sin)
            y = Attention<q_num_heads = 2, kv_num_heads = 2>(q, q, x)
        }""",
    )
    assert_cured(mend(path), "a row for each batch item")


def test_a_window_that_openvino_ignores(mend, path):
    toys.from_text(
        path,
        """<ir_version: 10, opset_import: ["": 25]>
        g (float[batch, n, 8] x) => (float[batch, n, 8] y) {
            y = Attention<q_num_heads = 2, kv_num_heads = 2, left_window_size = 3,
                          right_window_size = 2>(x, x, x)
        }""",
    )
    assert_cured(mend(path, ["openvino"]), "its window is a mask")


def test_what_would_be_a_guess_is_not_cured_and_nothing_is_written(mend, path):
    repair = mend(toys.encoder(path, fault="doubled-scale"))
    assert (repair.exit_status, repair.uncured) == (1, ["scale-differs: no rule repairs this"])


def test_a_repair_that_moves_what_the_fault_does_not_touch_is_not_delivered(
    mend, path, monkeypatch
):
    from attncheck.conformance.model.rules import padding_mask

    def only_three_keys(subject, mask, write, queries, keys):
        is_early = write.op("Less", write.count_to(keys), write.constant(3))
        return write.op("And", is_early, shown(subject, mask, write))

    shown = padding_mask._shown
    monkeypatch.setattr(padding_mask, "_shown", only_three_keys)
    repair = mend(toys.encoder(path, fault="no-mask"), padding=["right"])
    assert repair.exit_status == 1
    assert "does not touch" in repair.uncured[0]


def test_from_the_offer_to_a_file_that_needs_no_more(tmp_path):
    model = onnx.load(toys.encoder(tmp_path / "plain.onnx", fault="length"))
    model.doc_string = "ours"
    onnx.helper.set_model_props(model, {"licence": "MIT"})
    (folder := tmp_path / "my é").mkdir()
    onnx.save(model, source := folder / "a.onnx", save_as_external_data=True, location="weights")
    said = attncheck("model", source, "--runtime", "ort-cpu", status=1, cwd=tmp_path).stdout
    offer = next(line for line in said.splitlines() if line.startswith("To repair mask-as-length"))
    assert "FIXED" in attncheck(*shlex.split(offer.partition(": ")[2])[1:]).stdout

    fixed, again = folder / "a-fixed.onnx", tmp_path / "elsewhere" / "b.onnx"
    (folder / "weights").unlink()
    assert "needs no change" in attncheck("fix", fixed, "-o", again, "--runtime", "ort-cpu").stdout
    first, second = onnx.load(fixed), onnx.load(again)
    assert first.graph.node == second.graph.node
    assert (second.doc_string, second.metadata_props) == ("ours", model.metadata_props)
    assert "exists already" in refused("fix", fixed, "-o", fixed)
    assert "is a folder" in refused("fix", folder, "-o", tmp_path / "c.onnx")
