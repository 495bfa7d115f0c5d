"""Positions and rotary angles stay in float32 until their sine and cosine are taken."""

from functools import partial

import onnx_ir as ir

from ..findings import causes
from ..findings.changes import ALL_INPUTS, Change
from ..graph.network import HALVES
from ..graph.operators import MAKING_ANGLES
from ..graph.walking import name_of, operands, upstream
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .widening import widen

_STEPS = MAKING_ANGLES | {"Add", "Div"}


def _plan(subject: Subject) -> list[Edit]:
    waves = [node for node in subject.network.nodes if node.op_type in ("Sin", "Cos")]
    making = {node for wave in waves for node in upstream(operands(wave)[0], _STEPS)}
    steps = {*waves, *(node for node in making if node.op_type in _STEPS)}
    results = (subject.seen.get(node.outputs[0]) for node in steps)
    if not any(seen and seen.dtype in HALVES for seen in results):
        raise NoRepair("the positions that are rounded do not go into a sine")
    return [partial(_keep_wide, subject, steps)]


def _keep_wide(subject: Subject, nodes: set[ir.Node]) -> Change:
    first = next(node for node in subject.network.nodes if node in nodes)
    widen(subject, nodes)
    return Change(f"positions and angles are in float32, from {name_of(first)}", ALL_INPUTS)


RULE = Rule((causes.POSITIONS_ROUNDED,), _plan)
