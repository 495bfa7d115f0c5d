"""Faults that show only past some length."""

import model_decoders as decoders
import model_toys as toys
import pytest
from model_verdicts import assert_fails, assert_passes, remarks

from attncheck.conformance.errors import UsageError
from attncheck.conformance.model.evaluate.anatomy import anatomies
from attncheck.conformance.model.evaluate.stepper import stepper_for
from attncheck.conformance.model.request import Request
from attncheck.conformance.model.scenarios import far
from attncheck.conformance.model.survey.surveying import survey


def test_a_window_that_forgets_the_cache_shows_with_no_config(judge, path):
    report = judge(decoders.usual(path, window=200, fault="window-ignores-cache"))
    assert_fails(report, "cache-window", "site 1 of 2")


def test_a_window_of_4096_is_seen_in_a_mask_of_17_million_elements(path):
    stepper = stepper_for(decoders.usual(path, window=4096))
    signature = survey(Request(path)).signature
    prefill = far.in_one_step(signature, 4100)
    assert [each.window(prefill) for each in anatomies(stepper, signature, prefill).values()] == [
        4096
    ] * 2


def test_a_dropped_window_shows_against_the_original(judge, path):
    original = decoders.usual(path.with_name("original.onnx"), window=200)
    assert_fails(judge(decoders.usual(path), against=original), "differs-from-original")


def test_the_end_of_a_table_is_a_note_until_more_is_claimed(judge, path):
    report = judge(decoders.usual(path, fault="table"))
    assert_passes(report, "lengths")
    assert "It runs up to 100 tokens" in remarks(report)
    assert_passes(judge(path, lengths=[100]), "your lengths")
    assert_fails(judge(path, lengths=[101]), "length-limit")
    assert_fails(judge(path, against=decoders.usual(path.with_name("whole.onnx"))), "length-limit")
    config = '{"model_type": "any", "num_hidden_layers": 2, "max_position_embeddings": 1000000}'
    path.with_name("config.json").write_text(config)
    assert_fails(judge(path), "length-limit")


def test_positions_in_float16(judge, path):
    assert_fails(judge(decoders.usual(path, fault="half-positions")), "positions-rounded", "Cast")


def test_a_length_that_cannot_be_tried(judge, path):
    with pytest.raises(UsageError, match="the limit is"):
        judge(toys.attention(path), lengths=[20_000])
    with pytest.raises(UsageError, match="past this file's cache of 24"):
        judge(decoders.with_a_static_cache(path), lengths=[25])
    fixed = toys.encoder(path, inputs=toys.token_inputs(axes={0: "batch"}))
    assert "nothing was compared" in judge(fixed, lengths=[9]).verdict().reason
