"""A file is held to the config that comes with it."""

import json
import shutil

import model_decoders as decoders
import model_exports as exports
import model_toys as toys
import pytest
import transformers
from model_verdicts import assert_fails, assert_passes, not_tested, remarks, sites

from attncheck.conformance.errors import UsageError

CONFIG = {
    "model_type": "any",
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "rope_theta": 10000,
    "sliding_window": 80,
    "max_position_embeddings": 4096,
}
TRAINED = {"original_max_position_embeddings": 128}
LONGROPE = TRAINED | {"short_factor": [1] * 8, "long_factor": [2] * 8}
LLAMA3 = TRAINED | {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return decoders.usual(tmp_path_factory.mktemp("decoder") / "model.onnx", window=80)


@pytest.fixture
def described(original, path):
    def write(config, name="config.json"):
        path.with_name(name).write_text(json.dumps(config))
        return shutil.copy(original, path)

    return write


def test_a_file_that_does_what_its_config_says(judge, described):
    report = judge(described(CONFIG))
    assert_passes(report, "lengths")
    assert [site["window"] for site in sites(report)] == [80, 80]
    assert "Compared with" in remarks(report)


@pytest.mark.parametrize(
    ("changes", "cause", "site"),
    [
        ({"sliding_window": 81}, "config-window", 1),
        ({"use_sliding_window": False}, "config-window", 1),
        ({"layer_types": ["sliding_attention", "full_attention"]}, "config-window", 2),
        ({"max_window_layers": 1}, "config-window", 1),
        ({"query_pre_attn_scalar": 24}, "config-scale", 1),
        ({"attn_logit_softcapping": 50}, "config-softcap", 1),
        ({"model_type": "gpt_oss"}, "config-sinks", 1),
        ({"rope_theta": 20000}, "config-rotary", 1),
        ({"rope_parameters": LLAMA3}, "config-rotary", 1),
        ({"rope_parameters": TRAINED | {"rope_type": "yarn", "factor": 2}}, "config-rotary", 1),
        ({"rope_parameters": LONGROPE}, "config-rotary", 1),
    ],
    ids=str,
)
def test_a_contradiction(judge, described, changes, cause, site):
    assert_fails(judge(described(CONFIG | changes)), cause, f"site {site} of 2")


def test_genais_config(judge, described):
    sliding = {"window_size": 80, "slide_inputs": False, "layers": [0]}
    config = {"model": {"decoder": {"num_hidden_layers": 2, "sliding_window": sliding}}}
    assert_fails(judge(described(config, "genai_config.json")), "config-window", "site 2 of 2")


def test_a_config_one_folder_up_as_an_editor_saves_it(judge, original, path):
    text = json.dumps(CONFIG | {"sliding_window": 90}, indent=1).replace("\n", "\r\n")
    path.with_name("config.json").write_text(text, encoding="utf-8-sig")
    path.with_name("onnx").mkdir()
    assert_fails(judge(shutil.copy(original, path.with_name("onnx"))), "config-window")


def test_a_config_that_cannot_be_used_is_never_passed_over_in_silence(judge, described, path):
    report = judge(described(CONFIG | {"num_hidden_layers": 12, "sliding_window": 90}))
    assert_passes(report)
    assert "describes other layers" in not_tested(report)
    path.with_name("config.json").write_text("{")
    with pytest.raises(UsageError, match=r"config\.json"):
        judge(path)
    path.with_name("config.json").unlink()
    assert "there is no config" in not_tested(judge(path))


def test_a_number_in_quotes_is_not_taken_for_no_claim(judge, described):
    with pytest.raises(UsageError, match="sliding_window as text, '90'"):
        judge(described(CONFIG | {"sliding_window": "90"}))


@pytest.mark.parametrize("odd", [None, "text", -1, [], {}, 1e400, True])
def test_settings_of_any_type_are_no_crash(judge, described, odd):
    keys = (
        "rope_theta",
        "sliding_window",
        "layer_types",
        "rope_scaling",
        "image_size",
        "rotary_dim",
    )
    report = judge(described(CONFIG | dict.fromkeys(keys, odd)), padding=["right"])
    assert {result.cause for result in report.results if result.failed} <= {"config-window"}


def test_the_same_wrong_scale_in_every_layer(judge, path):
    config = {"model_type": "any", "num_hidden_layers": 3, "num_attention_heads": 4}
    path.with_name("config.json").write_text(json.dumps(config))
    assert_passes(judge(toys.encoder(path)))
    assert_fails(judge(toys.encoder(path, fault="all:doubled-scale")), "config-scale")


def test_an_encoder_that_was_made_causal(judge, path):
    config = {"model_type": "any", "num_hidden_layers": 3, "architectures": ["AnyForMaskedLM"]}
    path.with_name("config.json").write_text(json.dumps(config))
    assert_fails(judge(toys.encoder(path, causal=True)), "config-causal", "site 1 of 3")
    assert_passes(judge(path, causal=True))


def test_transformers_own_gemma(judge, path):
    kinds = ["sliding_attention", "full_attention"]
    settings = {"num_key_value_heads": 2, "head_dim": 8, "sliding_window": 70, "layer_types": kinds}
    model = exports.build("gemma2", transformers.AutoModelForCausalLM, **exports.SIZES, **settings)
    model.config.save_pretrained(path.parent)
    report = judge(exports.decoder(model, path, dynamo=False, opset=17))
    assert_passes(report)
    assert [(site["window"], site["softcap"]) for site in sites(report)] == [(70, 50), (None, 50)]
