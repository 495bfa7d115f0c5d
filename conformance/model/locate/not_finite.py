"""Where the NaN or the infinity in an output begins."""

from typing import Any

import numpy as np
import onnx_ir as ir

from ..evaluate.flaws import Flaw
from ..evaluate.oracle import Oracle
from ..findings import causes
from ..findings.finding import Finding
from ..graph.walking import name_of
from ..scenarios.feeds import feed


def explain_not_finite(oracle: Oracle, flaw: Flaw) -> Finding:
    origin, network = _origin(oracle, flaw), oracle.network
    if not isinstance(origin, ir.Node):
        return Finding(causes.NOT_FINITE, origin)
    if (site := network.site_with(origin)) is None:
        return Finding(causes.NOT_FINITE, name_of(origin))
    can_have_empty_rows = flaw.sample.has_padding or oracle.signature.causal
    is_empty_row = flaw.kind == "nan" and can_have_empty_rows and origin in site.normalisers
    return Finding(causes.EMPTY_ROW_NAN if is_empty_row else causes.NOT_FINITE, network.name(site))


def _origin(oracle: Oracle, flaw: Flaw) -> ir.Node | str:
    """One that a guard removes on the way is passed over."""

    def is_tainted(array: Any) -> bool:
        if not isinstance(array, np.ndarray):
            return False
        return bool(np.isneginf(array).any() if is_minus_infinity else not (array < np.inf).all())

    is_minus_infinity = flaw.kind == "minus-infinity"
    tensors = feed(oracle.signature, flaw.sample)
    origins: dict[ir.Value | None, ir.Node | str] = {
        value: f"the input {name!r}"
        for name, value in oracle.network.inputs.items()
        if is_tainted(tensors[name].astype(np.float32))
    }
    for step in oracle.stepper.steps(tensors):
        inherited = next((origins[v] for v in step.node.inputs if v in origins), step.node)
        results = zip(step.node.outputs, step.outputs, strict=True)
        origins |= {value: inherited for value, array in results if is_tainted(array)}
    return origins.get(oracle.network.outputs[flaw.output], "a stored tensor")
