"""The same expected values and bounds, without repeating K and V for each head of a group."""

from dataclasses import replace

import numpy as np

from ..spec.dtypes import Array, Tensors
from ..spec.problem import Form, Problem
from .bound import expected_and_bound
from .forward import Attention

_FOLDABLE = {"mask:bool", "mask:add", "causal", "scale", "cache:past", "cache:static"}
_FOLDABLE |= {"window", "softcap", "ends_aligned", "alibi", "ragged", "page"}


def quick_expected_and_bound(problem: Problem, rows: Array) -> tuple[Tensors, Tensors]:
    """The heads of a group become further queries of their KV head, under one explicit mask."""
    form, sizes = problem.form, problem.sizes
    group = sizes.heads // sizes.kv_heads
    if group == 1 or not form.features <= _FOLDABLE:
        return expected_and_bound(problem, rows)
    whole = Attention(problem, rows)
    by_head = (sizes.batch, sizes.heads, rows.size)
    folded = (sizes.batch, sizes.kv_heads, group * rows.size, -1)
    mask = np.broadcast_to(np.where(whole.visible, whole.bias, -np.inf), (*by_head, sizes.total))
    tensors = {
        "q": whole.q.reshape(folded),
        "k": whole.present_key,
        "v": whole.present_value,
        "mask": mask.reshape(folded),
    }
    as_rows = Problem(
        Form(mask="add", mask_axes="BHLS", scale=form.scale, softcap=form.softcap),
        replace(sizes, heads=sizes.kv_heads, queries=folded[2], keys=sizes.total, past=0),
        problem.dtype,
        tensors,
    )
    expected, bound = ({"out": x["out"].reshape(*by_head, -1)} for x in expected_and_bound(as_rows))
    for name in form.outputs.keys() - {"out"}:  # The caches, which are only copied.
        expected[name] = getattr(whole, name)
        bound[name] = np.broadcast_to(0.0, expected[name].shape)
    return expected, bound
