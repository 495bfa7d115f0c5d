"""Right models pass, and the checks that apply to them were really made."""

import model_exports as exports
import model_toys as toys
import pytest
import torch
import transformers
from model_verdicts import assert_passes, remarks, scenarios, sites

PADDING = ("right padding", "left padding", "holed padding", "all-padding row")
DECODING = (*PADDING, "causal", "cached decoding")


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(
    ("write", "tested"),
    [(toys.encoder, PADDING), (toys.decoder, DECODING)],
)
def test_toys(judge, path, write, tested, half):
    report = judge(write(path, half=half))
    assert_passes(report, *tested, "batch", "dynamic axes", "long sequence")
    assert ("half precision" in scenarios(report, "pass")) == half


@pytest.mark.parametrize("spelling", ["matmul", "sdpa", "einsum", "exp", "summed"])
def test_each_spelling_is_listed_with_its_heads_and_scale(judge, path, spelling):
    report = judge(toys.encoder(path, spelling=spelling))
    assert_passes(report, *PADDING)
    found = [(site["heads"], site["head_size"], site["scale"]) for site in sites(report)]
    assert found == [(4, 8, pytest.approx(8**-0.5, rel=1e-3))] * 3
    assert all(site["guard"] == (spelling == "sdpa") for site in sites(report))


def test_roles_come_from_the_graph_where_names_say_nothing(judge, path):
    report = judge(toys.crossing(path))
    assert_passes(report, *PADDING, "causal")
    assert "a (ids), b (cross-attended features), c (cross-attended mask" in remarks(report)


def test_both_branches_of_a_merged_decoder_are_examined(judge, path):
    report = judge(toys.merged(path))
    assert_passes(report, "cached decoding", "causal")
    assert [site["heads"] for site in sites(report)] == [4] * 4


def test_an_empty_row_that_averages_v_is_a_note(judge, path):
    report = judge(toys.encoder(path))
    (result,) = (r for r in report.results if r.tags[0] == "all-padding row")
    assert result.status == "pass"
    assert "average of V" in result.note


@pytest.mark.parametrize(
    ("kind", "dtype", "options"),
    [
        ("bert", torch.float32, {"opset": 20}),
        ("bert", torch.float16, {"opset": 23}),
        ("gpt2", torch.float16, {"opset": 20}),
        ("llama", torch.float32, {"opset": 23}),
    ],
    ids=str,
)
def test_transformers_exports(judge, path, kind, dtype, options):
    sizes = exports.SIZES | {"num_key_value_heads": 2}
    if kind == "bert":
        model = exports.build(kind, **sizes).to(dtype)
        report = judge(exports.encoder(model, path, types=True, **options))
    else:
        model = exports.build(kind, transformers.AutoModelForCausalLM, **sizes).to(dtype)
        report = judge(exports.decoder(model, path, **options))
    assert_passes(report, *(PADDING if kind == "bert" else DECODING))
    assert len(sites(report)) == 2
