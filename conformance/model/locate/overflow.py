"""The loss of range that changes the result in half precision."""

from bisect import bisect_left

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from ..evaluate.instructions import Half
from ..evaluate.noise import stored_in_half
from ..evaluate.oracle import Oracle
from ..evaluate.stepper import Arithmetic
from ..findings import causes
from ..findings.finding import CastAfter, Finding, PartOfSite, Where
from ..graph.network import Network
from ..graph.walking import name_of
from ..scenarios.samples import Sample


def find_overflow(oracle: Oracle, sample: Sample) -> Finding | None:
    """None if storage in half precision does not change the result."""
    store, losses = stored_in_half(oracle.stepper), dict[ir.Node, Finding]()

    def watching(node: ir.Node, array: Array, half: Half) -> Array:
        stored = store(node, array, half)
        if half is not None and (loss := _loss(oracle.network, node, array, stored, half)):
            losses[node] = loss
        return stored

    def is_wrong(arithmetic: Arithmetic) -> bool:
        seen = oracle.emulate(sample, arithmetic)
        return bool(seen.flaw) or oracle.tolerance(sample).is_exceeded(seen.gaps)

    if not is_wrong(watching):
        return None
    # Most losses are harmless. Letting more and more of them happen finds the first that is not.
    nodes = list(losses)
    index = bisect_left(
        range(len(nodes)),
        True,
        key=lambda last: is_wrong(stored_in_half(oracle.stepper, set(nodes[: last + 1]))),
    )
    if index == len(nodes):
        return Finding(causes.FLOAT16_UNDERFLOW, "several nodes together")
    return losses[nodes[index]]


def _loss(
    network: Network, node: ir.Node, exact: Array, stored: Array, half: Half
) -> Finding | None:
    cause, lost = causes.FLOAT16_OVERFLOW, exact[np.isinf(stored) & np.isfinite(exact)]
    if not lost.size:
        cause, lost = causes.FLOAT16_UNDERFLOW, exact[(stored == 0) & (exact != 0)]
    if not lost.size:
        return None
    detail = f"{lost[np.abs(lost).argmax()]:.3g} does not fit in {half}"
    return Finding(cause, _where(network, node), detail)


def _where(network: Network, node: ir.Node) -> Where:
    if site := network.site_with(node):
        return PartOfSite(name_of(node), network.name(site))
    if node.op_type == "Cast" and (sources := node.predecessors()):
        return CastAfter(name_of(node), name_of(sources[0]))
    return name_of(node)
