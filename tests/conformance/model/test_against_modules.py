"""`--against` any PyTorch code: a live module, or FILE.py:NAME."""

import model_decoders as decoders
import pytest
import torch
from model_exports import TOKENS, export, mask
from model_verdicts import assert_fails, assert_passes, causes, remarks, scenarios
from torch import nn

from attncheck.conformance.errors import UsageError


class Encoder(nn.Module):
    def __init__(self, seed=0, scale=None, window=None, causal=False, cap=None, table=None):
        super().__init__()
        torch.manual_seed(seed)
        self.layers = nn.ModuleList(nn.Linear(16, 48) for _ in range(2))
        self.scale, self.window, self.causal, self.cap = scale or 16**-0.5, window, causal, cap
        self.drop, self.table = nn.Dropout(0.5), table and nn.Parameter(torch.randn(table, 16))

    def forward(self, x, attention_mask):
        places = torch.arange(x.shape[1])
        if self.table is not None:
            x = x + self.table[places]
        for index, layer in enumerate(self.layers):
            q, k, v = layer(self.drop(x)).chunk(3, -1)
            scores = q @ k.transpose(1, 2) * (self.scale if index else 16**-0.5)
            if self.cap:
                scores = self.cap * torch.tanh(scores / self.cap)
            shown = attention_mask.bool()[:, None]
            if self.window and index:
                shown = shown & ((places[:, None] - places).abs() < self.window)
            if self.causal:
                shown = shown & (places[:, None] >= places)
            x = x + scores.masked_fill(~shown, -1e4).softmax(-1) @ v
        return x


def written(module, path, dtype=torch.float32):
    inputs = {"x": (torch.zeros(2, 5, 16, dtype=dtype), TOKENS), "attention_mask": (mask(), TOKENS)}
    return export(module.to(dtype), inputs, {"y": TOKENS}, path, 17, dynamo=False)


def short(**options):
    """Its table of positions ends the ladder early."""
    return Encoder(table=400, **options)


def test_a_faithful_file_passes_and_the_module_is_left_as_it_was(judge, path):
    module = short().double()
    report = judge(written(short(), path), against=module)
    assert_passes(report, "against")
    assert "up to 400 tokens" in remarks(report)
    assert module.training
    assert module.table.dtype == torch.float64


def test_half_precision_is_judged_by_the_originals_own_noise(judge, path):
    assert_passes(judge(written(short(), path, torch.float16), against=short()), "against")
    wrong = written(short(scale=0.4), path, torch.float16)
    assert "differs-from-original" in causes(judge(wrong, against=short()))


@pytest.mark.parametrize(
    ("in_file", "in_original", "words"),
    [
        ({}, {"window": 150}, "agrees up to 150 tokens; layer 1 has no window"),
        ({"window": 100}, {"window": 150}, "layer 1 has a window of 100 keys"),
        ({}, {"scale": 0.5}, "layer 1 scales its scores by 0.5 times"),
        ({"causal": True}, {}, "layer 0 is causal, and the original is not"),
        ({}, {"cap": 2.0}, "layer 0 has no softcap"),
    ],
)
def test_a_failure_says_where_it_starts_and_why(judge, path, in_file, in_original, words):
    report = judge(written(short(**in_file), path), against=short(**in_original))
    assert_fails(report, "differs-from-original", words)


def test_another_models_weights_are_named(judge, path):
    assert_fails(judge(written(short(), path), against=short(seed=1)), "other-weights")


def test_a_length_that_only_the_original_takes_is_a_failure(judge, path):
    longer = short()
    longer.table = nn.Parameter(torch.cat([longer.table, longer.table]))
    assert_fails(judge(written(short(), path), against=longer), "length-limit")


def test_the_ladder_reaches_a_far_window_through_the_cache(judge, path):
    def body(model, tokens, real, positions, *past):
        x, present = model.stack(model.words(tokens), real, positions, past)
        return model.head(x), present

    report = judge(decoders.usual(path), against=decoders.Decoder(body, window=4096))
    assert_fails(report, "differs-from-original", "agrees up to 4,096 tokens")


def test_inputs_and_outputs_pair_by_name_and_then_in_order(judge, path):
    module, file = short().eval(), written(short(), path)
    assert_passes(judge(file, against=lambda attention_mask, z: module(z, attention_mask)))
    assert_passes(judge(file, against=lambda **named: {"y": module(**named)}))
    report = judge(file, against=lambda *given: (module(*given), given[0]))
    assert_fails(report, "output-unpaired", "result.1")


@pytest.mark.parametrize(
    ("original", "message"),
    [
        (lambda x: x, "no parameter for the file's input 'attention_mask'"),
        (lambda x, real, more: x, "needs 'more'"),
        (lambda x, real: None, "returns no tensor"),
        (lambda x, real: 1 / 0, "does not run on the file's inputs: ZeroDivisionError"),
    ],
)
def test_an_original_that_cannot_be_called(judge, path, original, message):
    with pytest.raises(UsageError, match=message):
        judge(written(short(), path), against=original)


def test_an_original_that_refuses_padding_is_no_pass(judge, path):
    module = short().eval()

    def unpadded_only(x, real):
        assert real.all()
        return module(x, real)

    report = judge(written(short(), path), against=unpadded_only)
    assert_fails(report, "original-fails")
    assert "against" in scenarios(report, "error")


def test_a_factory_in_a_file(judge, path, tmp_path):
    source = tmp_path / "source.py"
    source.write_text(
        f"import runpy\nbuild = runpy.run_path({__file__!r})['short']\nnumber = lambda: 3\n"
    )
    assert_passes(judge(written(short(), path), against=f"{source}:build"), "against")
    with pytest.raises(UsageError, match="returns int"):
        judge(path, against=f"{source}:number")
    with pytest.raises(UsageError, match="Did you mean 'build'"):
        judge(path, against=f"{source}:built")


@pytest.mark.parametrize("name", ["./gone", "tests/gone", "gone.onnx", "gone.py:f", "a/b/c"])
def test_a_mistyped_path_is_never_taken_for_a_hub_id(judge, path, name):
    with pytest.raises(UsageError, match="does not exist"):
        judge(written(short(), path), against=name)
