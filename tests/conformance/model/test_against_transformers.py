"""`--against` a Transformers model, with no help and with no config beside the file."""

import json
from types import SimpleNamespace

import model_exports as exports
import pytest
import torch
import transformers
from model_exports import SIZES, TOKENS, build
from model_verdicts import assert_fails, assert_passes, causes, not_tested, remarks

from attncheck.conformance.errors import UsageError
from attncheck.conformance.model.original.pretrained.caches import filled_cache

SMALL = SIZES | {"max_position_embeddings": 200, "initializer_range": 0.2}


def saved(model, path):
    model.save_pretrained(folder := path.parent / "source")
    return folder


def mistral(window):
    settings = SMALL | {"num_key_value_heads": 2, "sliding_window": window}
    return build("mistral", transformers.AutoModelForCausalLM, **settings)


def test_a_decoder_with_its_caches(judge, path):
    exports.decoder(mistral(None), path)
    report = judge(path, against=saved(mistral(None), path))
    assert_passes(report, "against")
    assert "against-one-query" in {r.case for r in report.results if r.compared}
    assert "original" not in not_tested(report)
    wrong = judge(path, against=mistral(70))
    assert causes(wrong) == {"config-window", "differs-from-original"}
    assert any("up to 70 tokens; layer 0 has no window" in str(r.diagnosis) for r in wrong.results)


class Embedder(exports.Named):
    def forward(self, *tensors):
        states, real = super().forward(*tensors), tensors[1]
        mean = (states * real[..., None]).sum(1) / real.sum(1, keepdim=True).clamp(min=1)
        return states, torch.nn.functional.normalize(mean, dim=-1)


def test_the_class_and_the_outputs_are_found_without_their_names(judge, path):
    model = build("bert", transformers.AutoModelForMaskedLM, **SMALL)
    inputs = {"tokens": (exports.ids(), TOKENS), "mask": (exports.mask(), TOKENS)}
    embedder = Embedder(model.bert, ["input_ids", "attention_mask"])
    exports.export(embedder, inputs, {"each": TOKENS, "sentence": {0: "batch"}}, path)
    report = judge(path, against=saved(model, path))
    assert_passes(report, "against")
    assert "as BertModel" in remarks(report)
    assert "sentence is the mean of last_hidden_state, normalised" in remarks(report)
    torch.manual_seed(1)
    assert_fails(judge(path, against=type(model.bert)(model.config)), "other-weights")
    with pytest.raises(UsageError, match="is another model"):
        judge(path, against=build("bert", **SMALL | {"hidden_size": 64}))


def test_an_encoder_decoder_whole_and_its_encoder_alone(judge, path):
    sides = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 32))
    }
    settings = sides | {"d_model": 32, "vocab_size": 100, "max_position_embeddings": 80}
    model = build("bart", transformers.AutoModelForSeq2SeqLM, **settings)
    folder = saved(model, path)
    assert_passes(judge(exports.seq2seq(model, path), against=folder), "against")
    report = judge(exports.encoder(model.get_encoder(), path), against=folder)
    assert_passes(report, "against")
    assert "as BartEncoder" in remarks(report)


@pytest.fixture(scope="module")
def bert_file(tmp_path_factory):
    return exports.encoder(build("bert", **SMALL), tmp_path_factory.mktemp("bert") / "model.onnx")


def test_code_from_the_repository_is_never_run(judge, bert_file, tmp_path):
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UsageError, match="never run"):
        judge(bert_file, against=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_folder_that_is_no_whole_model(judge, bert_file, tmp_path):
    with pytest.raises(UsageError, match=r"has no config\.json"):
        judge(bert_file, against=tmp_path)
    build("bert", **SMALL).config.save_pretrained(tmp_path)
    with pytest.raises(UsageError, match="cannot be loaded") as caught:
        judge(bert_file, against=tmp_path)
    assert "\n" not in str(caught.value)


def test_a_first_layer_that_is_recurrent_counts_the_past():
    config = transformers.Lfm2Config(num_hidden_layers=2, layer_types=["conv", "full_attention"])
    no_ports = SimpleNamespace(having=lambda *roles, **side: [])
    assert filled_cache(config, no_ports, SimpleNamespace(past=9), {}).get_seq_length() == 9
