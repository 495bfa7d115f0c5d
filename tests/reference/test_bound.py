"""The bound from both sides: correct kernels stay inside it, and faults do not."""

import numpy as np
import pytest
from calibration import DEFAULT_CASES, faulty_runs, honest_runs, is_a_fault

from attncheck.conformance.judging.compare import values
from attncheck.conformance.plan.inputs import fresh_golden, stored_golden
from attncheck.reference.faults import FAULTS
from attncheck.reference.faults.arithmetic import _through
from attncheck.reference.forward import Attention
from attncheck.spec.case import case as declare
from attncheck.spec.designs import level, scores, times
from attncheck.spec.dtypes import DEFAULT_DTYPES


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("dtype", DEFAULT_DTYPES)
def test_correct_kernels_raise_no_false_alarm(dtype, seed):
    ratios = {
        (kernel, case.name): values(golden, outputs)[0]
        for kernel, case, golden, outputs in honest_runs(dtype, seed)
    }
    assert len(ratios) * 6 >= 10_000
    assert {key: ratio for key, ratio in ratios.items() if not ratio <= 1} == {}
    assert max(ratios.values()) > 0.2, "the bound is far looser than rounding needs"


@pytest.mark.parametrize("dtype", DEFAULT_DTYPES)
def test_every_fault_is_caught(dtype):
    def caught(fault):
        runs = faulty_runs(fault, fault.settings[0], dtype)
        return any(values(golden, outputs)[1] for _, golden, outputs in runs)

    faults = [fault for fault in FAULTS.values() if is_a_fault(fault, dtype)]
    assert len(faults) >= 80
    assert [fault.name for fault in faults if not caught(fault)] == []


@pytest.mark.parametrize("dtype", [*DEFAULT_DTYPES, "tf32"])
def test_no_bound_lets_zeros_or_the_mean_of_v_pass(dtype):
    vacuous = []
    for case in DEFAULT_CASES:
        golden = stored_golden(case.name, dtype)
        flat = Attention(golden.problem, golden.rows)  # For linear attention, any wrong answer.
        flat.logits = np.zeros_like(flat.logits)
        for wrong in (flat.out, 0 * flat.out):
            is_wrong = not np.allclose(wrong, golden.expected["out"], 1e-3, 1e-9)
            if is_wrong and (abs(wrong - golden.expected["out"]) <= golden.bound["out"]).all():
                vacuous.append(case.name)
    assert vacuous == []


@pytest.mark.parametrize("rounding", ["tf32", "tf32-truncated"])
def test_tf32_passes_as_tf32_and_fails_as_float32(rounding):
    def ratio(case, dtype):
        golden = stored_golden(case.name, dtype)
        a = Attention(golden.problem, golden.rows)
        a.q, a.k, a.v = (_through(x, rounding) for x in (a.q, a.k, a.v))
        a.weights = _through(a.weights, rounding)
        return values(golden, {"out": a.out})[0]

    with_a_softmax = [case for case in DEFAULT_CASES if not case.form.rule]
    assert max(ratio(case, "tf32") for case in with_a_softmax) <= 1
    assert ratio(DEFAULT_CASES[0], "float32") > 10


def test_huge_scores_allow_rounding_but_not_overflow():
    """Q and K times 90 in float16: runtimes differ by 0.7, and that is only rounding."""
    rounded, overflowing = FAULTS["scores-narrowed"], FAULTS["products-overflow"]
    golden = stored_golden("numerics.random-huge", "float16")
    assert values(golden, rounded.outputs(Attention(golden.problem), "float16"))[0] <= 1
    assert values(golden, overflowing.outputs(Attention(golden.problem), False))[1]


def test_gradients_allow_for_weights_that_go_subnormal():
    sharp = declare(
        "sharp", "8.2", "", times(8, "q"), grad=True, heads=4, queries=31, head_size=256
    )
    for seed in range(8):
        golden = fresh_golden(sharp.problem("float16", seed))
        a = Attention(golden.problem)
        dv = _through(_through(a.weights, "float16").mT @ a.inputs["grad_out"], "float16")
        assert values(golden, {"dv": dv})[0] < 0.8


def test_gradients_allow_for_weights_that_round_to_zero():
    """Every weight but one is just under half of float16's smallest number."""
    faint = scores(level(-17.6, (0, 0)), noise=0)
    golden = fresh_golden(
        declare("faint", "8.2", "", faint, grad=True, queries=31, keys=4, head_size=128).problem(
            "float16"
        )
    )
    a = Attention(golden.problem)
    dv = _through(a.weights, "float16").mT @ a.inputs["grad_out"]
    assert not dv[:, :, 1:].any()
    assert values(golden, {"dv": dv})[0] <= 1
