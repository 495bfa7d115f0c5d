import pytest
import torch
from calibration import is_a_fault, named_cause
from faulty import CAUSES, minus_a_billion
from honest import LOG2E, prepare, wide
from running import DESIGNED

from attncheck.conformance.kernel import check_kernel
from attncheck.conformance.reports.groups import by_cause
from attncheck.reference.faults import FAULTS
from attncheck.spec.dtypes import DEFAULT_DTYPES


def test_the_catalogue_run_as_a_black_box_gets_its_own_names():
    """Each fault in one dtype. The benchmark takes every pair."""
    named = {}
    for number, fault in enumerate(FAULTS.values()):
        dtypes = [dtype for dtype in DEFAULT_DTYPES if is_a_fault(fault, dtype)]
        named[fault.name] = named_cause(fault, dtypes[number % len(dtypes)])
    wrong = {name: cause for name, cause in named.items() if cause != name}
    # The first two are random. In bfloat16, the third is too faint for a second input to confirm.
    assert set(wrong.values()) == {"wrong-values"}
    assert wrong.keys() <= {"performer", "dropout-left-on", "one-key-dropped"}


@pytest.mark.parametrize("kernel", CAUSES, ids=lambda kernel: kernel.__name__)
def test_mistakes_written_without_the_catalogue_are_named(kernel):
    report = check_kernel(kernel, dtypes=["float32"], pattern=DESIGNED)
    named = [group.example.cause for group in by_cause(r for r in report.results if r.failed)]
    assert report.exit_status == 1
    assert named[0] in CAUSES[kernel]
    assert set(named) <= {*CAUSES[kernel], "wrong-values", "not-finite"}


def test_an_unknown_fault_is_located_and_not_guessed_at():
    def odd(q, k, v, **options):
        out = wide(q, k, v, **options)
        out[1, 2, 3:6] += 0.5
        return out

    (result,) = check_kernel(odd, dtypes=["float32"], pattern="core.plain/").results
    assert (result.cause, result.remedy) == ("wrong-values", None)
    assert "no known fault fits" in result.diagnosis
    assert "batch items 1; heads 2; rows 3 to 5" in result.detail


def causes_of(kernel, pattern, **options):
    report = check_kernel(kernel, dtypes="float32", pattern=pattern, **options)
    return {result.cause for result in report.results if result.failed}


def test_splits_merged_in_the_wrong_base_are_no_wrong_scale():
    def split(q, k, v, **options):
        k, v, bias, scale = prepare(q, k, v, **options)
        parts = (q @ k.mT * scale + bias).split(128, -1)
        outs = [x.softmax(-1) @ values for x, values in zip(parts, v.split(128, 2), strict=True)]
        shares = (torch.stack([x.logsumexp(-1, keepdim=True) for x in parts]) * LOG2E).softmax(0)
        return (torch.stack(outs) * shares).sum(0)

    assert causes_of(split, ["cross.speech/", "sweep.d64-q1-k513-h4x2-b1-open/"]) == {
        "splits-merged-wrongly"
    }


def test_outputs_that_are_all_nan_name_no_mechanism():
    assert causes_of(
        lambda q, k, v, **_: wide(q, k, v, **_) * torch.nan, ["causal.", "numerics."]
    ) == {"not-finite"}


def test_a_row_that_is_never_written_names_no_mechanism():
    def unwritten(q, k, v, **options):
        out = wide(q, k, v, **options)
        out[:, :, 0] = 0
        return out

    assert causes_of(unwritten, ["causal.", "core.plain", "padding.left-b"]) == {"wrong-values"}


def test_a_gross_error_is_not_called_rounding():
    def one_off(q, k, v):
        out = wide(q, k, v).bfloat16().float() + 1e-6
        out[0, 0, 0, 0] -= 0.9
        return out

    (result,) = check_kernel(one_off, dtypes="float32", pattern="core.plain/").results
    assert (result.cause, "rounding" in result.detail) == ("wrong-values", False)


def test_two_faults_that_meet_in_one_input_are_both_named():
    def both(q, k, v, **options):
        queries, keys = q.shape[2], k.shape[2]
        seen = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
        return minus_a_billion(q, k, v, attn_mask=seen)

    assert causes_of(both, "sweep.d32-q8-k5-h3x3-b1-causal/") == {
        "causal-bottom-right+empty-rows-mean"
    }


def test_a_wrong_output_is_named_in_a_gradient_case_too():
    named = causes_of(minus_a_billion, "grad.", grad=True)
    assert "empty-rows-mean" in named
    assert "wrong-values" not in named
