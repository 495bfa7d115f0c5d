from dataclasses import replace

import numpy as np
import pytest
import torch

from attncheck.reference.backward import Gradients
from attncheck.reference.forward import Attention
from attncheck.spec.cases import CASES

WITH_GRADIENTS = [name for name, case in CASES.items() if case.form.grad]


@pytest.mark.parametrize("name", WITH_GRADIENTS)
def test_agrees_with_autograd_and_finite_differences(name):
    problem = CASES[name].problem("float32")
    wide = {n: x if x.dtype == bool else x.astype(float) for n, x in problem.tensors.items()}
    ours = Gradients(Attention(problem))

    given = {n: torch.from_numpy(x).requires_grad_(n in "qkv") for n, x in wide.items()}
    torch.nn.functional.scaled_dot_product_attention(
        *(given[n] for n in "qkv"),
        given.get("mask"),
        is_causal=problem.form.causal,
        scale=problem.form.scale,
        enable_gqa=True,
    ).backward(given["grad_out"])

    def loss(moved):
        return (Attention(replace(problem, tensors=wide | moved)).out * wide["grad_out"]).sum()

    for n in "qkv":
        gradient = getattr(ours, f"d{n}")
        if not (problem.form.sinks or problem.form.ragged):  # PyTorch's call cannot say those.
            np.testing.assert_allclose(gradient, given[n].grad, rtol=1e-8, atol=1e-9)
        step = 1e-6 * np.random.default_rng(0).standard_normal(gradient.shape)
        difference = (loss({n: wide[n] + step}) - loss({n: wide[n] - step})) / 2
        assert (gradient * step).sum() == pytest.approx(difference, rel=1e-4, abs=1e-12)


def test_nothing_flows_through_an_empty_item():
    gradients = Gradients(Attention(CASES["grad.empty-item-add"].problem("float16")))
    for gradient in (gradients.dq, gradients.dk, gradients.dv):
        assert not gradient[1].any()
        assert gradient[0].all()
