"""Sites whose weights are destroyed by quantizing the logits."""

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from ..evaluate.failures import NodeFailed
from ..evaluate.stepper import Step, Stepper
from ..findings import causes
from ..findings.finding import Finding
from ..graph.operators import QUANTIZERS
from ..interface.signature import Signature
from ..scenarios.feeds import feed
from ..scenarios.samples import unpadded

_MOST_MISPLACED = 0.5
"""Of the weight that exact attention moves away from the uniform. Eight bits misplace a tenth."""
_LEAST_MISPLACED = 0.02
"""Of a row's whole weight. Less is harmless even where attention is nearly uniform."""


def collapsed_sites(stepper: Stepper, signature: Signature) -> list[Finding]:
    """Each softmax is computed again from the site's own Q and K, with no quantizer between."""
    network = stepper.network
    paths = {
        site: site.nodes[: site.nodes.index(site.node) + 1]
        for site in network.sites
        if site.node.op_type == "Softmax" and any(n.op_type in QUANTIZERS for n in site.nodes)
    }
    site_of = {node: site for site, path in paths.items() for node in path}
    unrounded: dict[ir.Value | None, Array] = {}
    try:
        for step in stepper.steps(feed(signature, unpadded(signature))) if paths else ():
            if (site := site_of.get(step.node)) is None:
                continue
            exact = unrounded[step.node.outputs[0]] = _without_rounding(stepper, step, unrounded)
            if step.node is site.node and (detail := _misplaced(exact, step.outputs[0])):
                return [Finding(causes.ATTENTION_COLLAPSED, network.name(site), detail)]
    except NodeFailed:
        pass  # The usual trial reports it.
    return []


def _without_rounding(stepper: Stepper, step: Step, known: dict[ir.Value | None, Array]) -> Array:
    inputs = zip(step.node.inputs, step.inputs, strict=True)
    step = step._replace(inputs=[known.get(value, array) for value, array in inputs])
    if step.node.op_type in (*QUANTIZERS, "Cast"):
        return np.asarray(step.inputs[0])
    return np.asarray(stepper.kernels.apply(step.node, step.inputs)[0])


def _misplaced(exact: Array, actual: Array) -> str | None:
    """By total variation: the share of a row's weight that lies on other keys."""
    visible = (exact > 0) | (actual > 0)
    uniform = visible / np.maximum(visible.sum(axis=-1, keepdims=True), 1)
    misplaced, shaped = (np.abs(exact - each).sum(axis=-1).mean() / 2 for each in (actual, uniform))
    if not misplaced > max(_MOST_MISPLACED * shaped, _LEAST_MISPLACED):
        return None
    return f"{misplaced:.0%} of the weight is misplaced; uniform rows would misplace {shaped:.0%}"
