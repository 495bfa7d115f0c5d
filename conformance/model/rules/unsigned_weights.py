"""int8 weights as uint8, for a runtime whose products of uint8 and int8 saturate."""

from functools import partial

import onnx_ir as ir

from ..findings import causes
from ..findings.changes import ALL_INPUTS, Change
from ..graph.signed_weights import make_unsigned, with_signed_weights
from .rule import Edit, Rule
from .subject import Subject


def _plan(subject: Subject) -> list[Edit]:
    nodes = with_signed_weights(subject.network.model)
    return [partial(_as_uint8, nodes)] if nodes else []


def _as_uint8(nodes: list[ir.Node]) -> Change:
    make_unsigned(nodes)
    return Change(
        f"the int8 weights of {len(nodes)} nodes are uint8, of the same value", ALL_INPUTS
    )


RULE = Rule((causes.INT8_SATURATION,), _plan)
