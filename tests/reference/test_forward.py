import mpmath
import numpy as np
import pytest
import torch
from calibration import DEFAULT_CASES

from attncheck.conformance.plan.inputs import feed_for
from attncheck.exporters.modules import Layer, by_hand, sdpa
from attncheck.exporters.registry import ROUTES
from attncheck.reference.bound import expected_and_bound
from attncheck.reference.forward import Attention
from attncheck.spec.cases import CASES
from attncheck.spec.problem import Form, Problem, Sizes


def hand_worked(mask):
    tensors = {
        "q": np.ones((1, 1, 1, 4)),
        "k": np.array([[[[2, 0, 0, 0], [1, -1, 0, 0], [5, 5, 5, 5]]]]),
        "v": np.array([[[[1, 0], [0, 2], [9, 9]]]]),
        "mask": np.array(mask),
    }
    return Attention(Problem(Form("bool", "S"), Sizes(1, 1, 1, 1, 3, 0, 4, 2), "float32", tensors))


def test_the_row_that_the_spec_works_by_hand():
    row = hand_worked([True, True, False])
    assert row.scores.ravel().tolist() == [1, 0, 10]
    assert row.weights.ravel() == pytest.approx([0.731059, 0.268941, 0], abs=1e-6)
    assert row.out.ravel() == pytest.approx([0.731059, 0.537883], abs=1e-6)
    assert hand_worked([False] * 3).out.ravel().tolist() == [0, 0]


@pytest.mark.parametrize(
    "name",
    ["mask.bias-and-hidden", "numerics.random-huge", "core.softcap-bias", "core.scale-negative"],
)
def test_agrees_with_mpmath_at_sixty_digits(name):
    problem = CASES[name].problem("float32")
    q, k, v = (mpmath.matrix(problem.tensors[n][1, 2].astype(float).tolist()) for n in "qkv")
    mask = np.broadcast_to(problem.tensors.get("mask", 0.0), (2, 3, 7, 7))[1, 2].astype(float)
    with mpmath.workdps(60):
        scores = q * k.T * (problem.form.scale or 1 / mpmath.sqrt(16))
        if cap := problem.form.softcap:
            scores = scores.apply(lambda s: cap * mpmath.tanh(s / cap))
        terms = (scores + mpmath.matrix(mask.tolist())).apply(mpmath.exp)
        exact = [(terms[i, :] * v / sum(terms[i, :])).tolist()[0] for i in range(7)]
    got = Attention(problem).out[1, 2]
    np.testing.assert_allclose(got, np.array(exact, float), rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize(("route", "core"), [("dynamo", sdpa), ("manual", by_hand)])
def test_agrees_with_pytorch_in_float64(route, core):
    compared = 0
    for case in DEFAULT_CASES:
        if core is by_hand and "all-masked" in case.tags:
            continue  # The hand-written softmax gives NaN there.
        for signature in ROUTES[route].signatures(case, ["float32"]):
            problem = case.problem("float32")
            feed = map(torch.from_numpy, feed_for(problem, signature.form).values())
            with torch.no_grad():
                got = Layer(signature, core).double()(
                    *(x.double() if x.is_floating_point() else x for x in feed)
                )
            expected, _ = expected_and_bound(problem)
            for name, out in zip(signature.form.outputs, got, strict=True):
                np.testing.assert_allclose(out, expected[name], 1e-9, 1e-9, err_msg=case.name)
            compared += 1
    assert compared > 200
