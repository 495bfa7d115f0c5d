"""Positions that pass through a half type, which cannot count them."""

import ml_dtypes
import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array, numpy_type
from ..evaluate.failures import NodeFailed
from ..evaluate.instructions import Half
from ..evaluate.observation import agreement_gaps
from ..evaluate.stepper import Stepper
from ..findings import causes
from ..findings.finding import Finding
from ..graph.walking import name_of
from ..interface.signature import CONTENTS, Signature
from ..scenarios import far
from ..scenarios.feeds import feed

_QUERIES = 8
_MATTERS = 1e-3
"""A relative change of an output that float32 would not make."""


def rounded_positions(stepper: Stepper, signature: Signature) -> list[Finding]:
    network = stepper.network
    if network.dtype == "float32":
        return []
    countable = 2 ** (ml_dtypes.finfo(numpy_type(network.dtype)).nmant + 1)
    length = min(countable + 2 * _QUERIES, signature.lengths.reachable)
    sample = far.at_position(signature, length, _QUERIES) if length > countable + 1 else None
    if sample is None:
        return []
    contents, losses = {port.name for port in signature.having(*CONTENTS)}, list[ir.Node]()

    def storing_positions(node: ir.Node, array: Array, half: Half) -> Array:
        if half is None or contents & network.sources(*node.outputs):
            return array
        if not countable < array.max(initial=0) <= 2 * length or (array % 1).any():
            return array
        stored = array.astype(half).astype(np.float32)
        if not np.array_equal(stored, array):
            losses.append(node)
        return stored

    tensors = feed(signature, sample)
    try:
        stored = stepper.run(tensors, storing_positions)
        gaps = agreement_gaps(signature, sample, stepper.run(tensors), stored) if losses else []
    except NodeFailed:
        return []  # The trial at the longest length reports it.
    if not any(gap.loss > _MATTERS for gap in gaps):
        return []
    detail = f"{network.dtype} counts to {countable:,}, and later tokens then share a position"
    return [Finding(causes.POSITIONS_ROUNDED, name_of(losses[0]), detail)]
