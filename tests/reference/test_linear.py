"""The bound of linear attention, against chunked forms that round differently."""

import pytest
import torch
from transformers.models.qwen3_next.modeling_qwen3_next import torch_chunk_gated_delta_rule

from attncheck.conformance.judging.compare import values
from attncheck.conformance.plan.inputs import fresh_golden
from attncheck.runners.tensors import to_numpy, to_torch
from attncheck.spec.cases import CASES
from attncheck.spec.dtypes import DEFAULT_DTYPES


def chunked(given, form, size=16):
    """Every operand of a product is rounded to the dtype, as on tensor cores."""
    dtype = given["q"].dtype

    def product(a, b):
        return a.to(dtype).float() @ b.to(dtype).float()

    x = {name: tensor.float() for name, tensor in given.items()}
    state, outs = x["past_state"], []
    for start in range(0, x["q"].shape[2], size):
        part = {name: tensor[:, :, start : start + size] for name, tensor in x.items()}
        q, k, written = part["q"], part["k"], part["v"]
        total = part.get("decay", 0 * k[..., :1]).cumsum(2)
        between = (total - total.mT).tril().exp().tril()
        if "beta" in part:
            earlier = (part["beta"] * product(k, k.mT) * between).tril(-1)
            inverse = torch.linalg.inv(torch.eye(k.shape[2]) + earlier)
            recalled = product(product(inverse, part["beta"] * total.exp() * k), state)
            written = product(inverse, part["beta"] * written) - recalled
        outs.append(product(q * total.exp(), state) + product(product(q, k.mT) * between, written))
        last = total[:, :, -1:]
        state = state * last.exp() + product((k * (last - total).exp()).mT, written)
    return torch.cat(outs, 2) * (form.scale or q.shape[3] ** -0.5), state


def of_transformers(given, form):
    q, k, v, decay, beta = (given[n].transpose(1, 2) for n in ("q", "k", "v", "decay", "beta"))
    out, state = torch_chunk_gated_delta_rule(
        q,
        k,
        v,
        decay[..., 0],
        beta[..., 0],
        initial_state=given["past_state"],
        output_final_state=True,
    )
    return out.transpose(1, 2), state


@pytest.mark.parametrize("dtype", DEFAULT_DTYPES)
@pytest.mark.parametrize("kernel", [chunked, of_transformers])
def test_chunks_equal_the_recurrence(kernel, dtype):
    ratios = {}
    for case in CASES.values():
        form, sizes = case.form, case.sizes
        if not form.rule or form.decay_by_feature or sizes.heads != sizes.kv_heads:
            continue
        if kernel is of_transformers and (form.rule != "gated_delta" or form.scale):
            continue
        for seed in range(3):
            golden = fresh_golden(case.problem(dtype, seed))
            given = {name: to_torch(x) for name, x in golden.problem.tensors.items()}
            outputs = (to_numpy(x.to(given["q"].dtype)) for x in kernel(given, form))
            ratios[case.name, seed] = values(golden, dict(zip(form.outputs, outputs, strict=True)))[
                0
            ]
    assert {key: ratio for key, ratio in ratios.items() if not ratio <= 1} == {}
    assert max(ratios.values()) > 0.02
