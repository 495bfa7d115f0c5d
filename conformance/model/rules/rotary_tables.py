"""A rotary table with one row, for a batch of several."""

from collections.abc import Iterator
from functools import partial

import onnx_ir as ir

from ..evaluate.failures import NodeFailed
from ..findings import causes
from ..findings.changes import ALL_INPUTS, Change
from ..findings.finding import NodeName
from ..graph.walking import name_of, operand, operands
from ..scenarios.samples import unpadded
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer, reroute

_POSITION_IDS = 3


def _plan(subject: Subject) -> list[Edit]:
    if not (edits := list(_for_rotary_tables(subject))):
        raise NoRepair("it is no rotary table that lacks the batch")
    return edits


def _for_rotary_tables(subject: Subject) -> Iterator[Edit]:
    kind = ("", "RotaryEmbedding")
    nodes = [node for node in subject.network.nodes if (node.domain, node.op_type) == kind]
    if not nodes or _stops_a_batch(subject) not in [name_of(node) for node in nodes]:
        return
    for node in nodes:
        positions = operand(node, _POSITION_IDS)
        by_item = [positions] if positions else operands(node)[1:]
        if node.outputs[0] in subject.seen and subject.seen[by_item[0]].shape[0] == 1:
            yield partial(_over_the_batch, subject, node, by_item)


def _stops_a_batch(subject: Subject) -> NodeName | None:
    """The node at which the graph fails on two rows."""
    if not subject.signature.varies("batch"):
        return None
    try:
        subject.oracle.outputs(unpadded(subject.signature, {"batch": 2}))
    except NodeFailed as error:
        return error.failure.node
    return None


def _over_the_batch(subject: Subject, node: ir.Node, tables: list[ir.Value]) -> Change:
    write = Writer(subject.network.model, node)
    batch = write.size(operands(node)[0], 0)
    for table in tables:
        ones = [1] * (len(subject.seen[table].shape) - 1)
        reroute(node, table, write.op("Expand", table, write.shape(batch, *ones)))
    return Change(f"{name_of(node)}: its tables have a row for each batch item", ALL_INPUTS)


RULE = Rule((causes.FROZEN_AXIS,), _plan)
