"""Where NaN begins, and which overflow changes the result in half precision."""

from bisect import bisect_left
from typing import Any

import numpy as np
import onnx_ir as ir

from ...spec.dtypes import Array
from .causes import Finding
from .graph import label
from .observe import Observation, gaps, observe
from .oracle import Oracle, rounded, worst
from .samples import Sample, feed
from .stepper import Arithmetic
from .trials import Trial


def find_nan(oracle: Oracle, sample: Sample) -> Finding:
    """The origin of the NaN that reaches an output. One that a guard removes is passed over."""
    model, origin = oracle.model, dict[ir.Value, ir.Node]()
    for step in model.stepper.steps(feed(oracle.signature, sample)):
        inherited = next((origin[v] for v in step.node.inputs if v in origin), None)
        for value, array in zip(step.node.outputs, step.outputs, strict=True):
            if isinstance(array, np.ndarray) and not (array < np.inf).all():
                origin[value] = inherited or step.node
    reached = [origin[value] for value in model.model.graph.outputs if value in origin]
    if not reached:
        return Finding("not-finite", "an input")
    for site in model.sites:
        if reached[0] in site.path:
            blind = sample.has_padding or oracle.signature.causal
            softmax = site.fused or reached[0] is not site.path[0]
            cause = (
                "empty-row-nan"
                if blind and softmax and "Mul" not in reached[0].op_type
                else "not-finite"
            )
            return Finding(cause, model.name(site))
    return Finding("not-finite", label(reached[0]))


def emulate(oracle: Oracle, sample: Sample, arithmetic: Arithmetic) -> Observation:
    """How a sample's outputs under this arithmetic differ from the exact ones."""
    signature, trial = oracle.signature, Trial("", "", "baseline", sample)
    seen = observe(
        signature, trial, oracle.model.stepper.run, lambda s: oracle.evaluate(s, arithmetic)
    )
    if seen.flaw:
        return seen
    return Observation(gaps(signature, sample, oracle.outputs(sample), sample, seen.outputs))


def _is_wrong(oracle: Oracle, sample: Sample, arithmetic: Arithmetic) -> bool:
    seen = emulate(oracle, sample, arithmetic)
    return bool(seen.flaw) or worst(seen.gaps, oracle.bounds(sample, rounded, seen.gaps))[0] > 1


def find_overflow(oracle: Oracle, sample: Sample) -> Finding | None:
    """The first node whose loss of range changes the result, if half precision changes it."""
    store, losses = oracle.stored(), dict[ir.Node, Finding]()

    def watching(node: ir.Node, array: Array, half: np.dtype[Any] | None) -> Array:
        stored = store(node, array, half)
        if half is not None:
            over, under = np.isinf(stored) & np.isfinite(array), (stored == 0) & (array != 0)
            if over.any() or under.any():
                lost = array[over if over.any() else under]
                cause = "float16-overflow" if over.any() else "float16-underflow"
                detail = f"{lost[np.abs(lost).argmax()]:.3g} does not fit in {half}"
                losses[node] = Finding(cause, _place(oracle, node), detail)
        return stored

    if not _is_wrong(oracle, sample, watching):
        return None
    # Most losses are harmless. Letting more and more of them happen finds the first that is not.
    nodes = list(losses)
    index = bisect_left(
        range(len(nodes)),
        True,
        key=lambda n: _is_wrong(oracle, sample, oracle.stored(set(nodes[: n + 1]))),
    )
    if index == len(nodes):
        return Finding("float16-underflow", "several nodes together")
    return losses[nodes[index]]


def _place(oracle: Oracle, node: ir.Node) -> str:
    if site := next((site for site in oracle.model.sites if node in site.path), None):
        return f"{label(node)}, part of {oracle.model.name(site)}"
    source = node.predecessors() if node.op_type == "Cast" else ()
    return label(node) + (f", the cast after {label(source[0])}" if source else "")
