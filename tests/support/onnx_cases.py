"""The Attention cases that the installed onnx package generates, as problems of ours."""

import warnings
from functools import cache

import numpy as np
import onnx

from attncheck.reference.forward import split_heads
from attncheck.spec.problem import Form, Problem, Sizes

INPUTS = ("q", "k", "v", "mask", "past_key", "past_value", "valid_lengths")
OUTPUTS = ("out", "present_key", "present_value", "weights")


@cache
def onnx_cases():
    """Importing the module generates them. The expanded twins hold the same tensors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case import node
        from onnx.backend.test.case.node import attention  # noqa: F401
    found = [case for case in node._NodeTestCases if "expanded" not in case.name]
    return [case for case in found if case.model.graph.node[0].op_type == "Attention"]


def as_problem(case):
    """The problem, ONNX's outputs in our layout, and the step that its fourth output is."""
    (node,), (inputs, outputs) = case.model.graph.node, case.data_sets[0]
    given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    tensors = dict(zip((n for n, used in zip(INPUTS, node.input) if used), inputs, strict=True))  # noqa: B905
    theirs = dict(zip((n for n, used in zip(OUTPUTS, node.output) if used), outputs, strict=True))  # noqa: B905
    if tensors["q"].ndim == 3:
        for name, heads in zip("qkv", ("q_num_heads", "kv_num_heads", "kv_num_heads"), strict=True):
            tensors[name] = split_heads(tensors[name], given[heads])
        theirs["out"] = split_heads(theirs["out"], given["q_num_heads"])
    q, k, v, mask = (tensors.get(name) for name in INPUTS[:4])
    past = tensors["past_key"].shape[2] if "past_key" in tensors else 0
    sizes = Sizes(*q.shape[:2], k.shape[1], q.shape[2], k.shape[2], past, q.shape[3], v.shape[3])
    sides = [given.get(f"{side}_window_size", -1) for side in ("left", "right")]
    form = Form(
        mask="" if mask is None else "bool" if mask.dtype == np.bool_ else "add",
        mask_axes="M" if mask is not None and mask.shape[-1] < sizes.total else "",
        causal=bool(given.get("is_causal")),
        window=tuple(None if side < 0 else side for side in sides) if max(sides) >= 0 else None,
        scale=given.get("scale"),
        softcap=given.get("softcap") or None,
        cache="past" if "past_key" in tensors else "static" if "valid_lengths" in tensors else "",
        weights="weights" in theirs,
    )
    step = ("scores", "capped", "logits", "weights")[given.get("qk_matmul_output_mode", 0)]
    return Problem(form, sizes, str(q.dtype), tensors), theirs, step
