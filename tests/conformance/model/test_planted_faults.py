"""A fault in the second of three layers is named by its cause and its site."""

import model_toys as toys
import pytest
from model_verdicts import assert_fails, scenarios

SECOND = "site 2 of 3"


@pytest.mark.parametrize(
    ("fault", "cause", "place"),
    [
        ("no-mask", "mask-missing", SECOND),
        ("inverted", "mask-inverted", SECOND),
        ("length", "mask-as-length", SECOND),
        ("weak", "mask-too-weak", SECOND),
        ("query-mask", "mask-ineffective", SECOND),
        ("first-row-mask", "batch-mixing", "layers.1"),
        ("over-queries", "softmax-axis", SECOND),
        ("infinite", "empty-row-nan", SECOND),
        ("batch-mean", "batch-mixing", SECOND),
        ("conv", "padding-leak", "layers.1/conv"),
        ("doubled-scale", "scale-differs", SECOND),
        ("by-length", "padding-changes-result", "site 3 of 3"),
        ("by-count", "not-finite", "layers.1/Div"),
        ("frozen", "frozen-axis", "layers.1/Reshape"),
    ],
)
def test_in_an_encoder(judge, path, fault, cause, place):
    assert_fails(judge(toys.encoder(path, fault=fault)), cause, place)


@pytest.mark.parametrize(
    ("fault", "cause", "place"),
    [
        ("no-mask", "mask-missing", SECOND),
        ("not-causal", "causal-mask-missing", SECOND),
        ("next-token", "causal-leak", SECOND),
        ("not-itself", "causal-too-strict", SECOND),
        ("top-left", "cache-alignment", SECOND),
        ("no-offset", "cache-position", "site 1 of 3"),
        ("counts-padding", "positions-count-padding", "site 1 of 3"),
        ("swapped-cache", "cache-mismatch", SECOND),
    ],
)
def test_in_a_decoder(judge, path, fault, cause, place):
    assert_fails(judge(toys.decoder(path, fault=fault)), cause, place)


@pytest.mark.parametrize(
    ("fault", "cause"), [("no-mask", "mask-missing"), ("length", "mask-as-length")]
)
def test_in_cross_attention(judge, path, fault, cause):
    assert_fails(judge(toys.crossing(path, fault=fault)), cause, SECOND)


@pytest.mark.parametrize("spelling", ["sdpa", "einsum", "exp", "summed"])
def test_in_any_spelling(judge, path, spelling):
    file = toys.encoder(path, fault="no-mask", spelling=spelling)
    assert_fails(judge(file), "mask-missing", SECOND)


@pytest.mark.parametrize(
    ("write", "fault", "cause"),
    [
        (toys.encoder, "weak", "mask-too-weak"),
        (toys.decoder, "next-token", "causal-leak"),
        (toys.decoder, "top-left", "cache-alignment"),
    ],
)
def test_half_precision_noise_hides_no_fault(judge, path, write, fault, cause):
    assert_fails(judge(write(path, fault=fault, half=True)), cause, SECOND)


@pytest.mark.parametrize(
    ("fault", "cause", "place"),
    [
        ("overflow", "float16-overflow", "layers.1/MatMul"),
        ("squares", "float16-overflow", "layers.1/Pow"),
        ("tiny", "float16-underflow", "layers.1/Mul"),
    ],
)
def test_a_loss_of_range_is_found_though_the_cpu_computes_in_float32(
    judge, path, fault, cause, place
):
    report = judge(toys.encoder(path, fault=fault, half=True))
    assert_fails(report, cause, place)
    assert "half-emulated" in {result.runtime for result in report.results if result.failed}


def test_a_finite_fill_is_too_weak_for_scores_that_outgrow_it(judge, path):
    assert_fails(judge(toys.encoder(path, fault="all:huge-scores")), "mask-too-weak")


def test_in_one_branch_of_a_merged_decoder(judge, path):
    assert_fails(judge(toys.merged(path, fault="no-offset")), "cache-position")


def test_each_style_of_padding_has_its_own_verdict(judge, path):
    report = judge(toys.encoder(path, fault="length"))
    assert scenarios(report, "fail") == {"left padding", "holed padding", "long sequence"}
    assert judge(path, padding=["right"]).exit_status == 0


def test_a_decoder_with_no_causal_mask_at_all_fails_by_its_cache(judge, path):
    report = judge(toys.decoder(path, fault="all:not-causal"))
    assert_fails(report, "causal-mask-missing", "site 1 of 3")


def test_a_mask_that_is_inverted_everywhere_is_a_fault_until_its_role_is_given(judge, path):
    assert_fails(judge(toys.encoder(path, fault="all:inverted")), "mask-inverted", "site 1 of 3")
    assert judge(path, roles={"attention_mask": "hide-mask"}).exit_status == 0
