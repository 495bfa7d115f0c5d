"""A mask over the queries, or a table over the batch, for a runtime that will not broadcast it."""

from functools import partial

import onnx_ir as ir

from ..findings import causes
from ..findings.changes import ALL_INPUTS, Change
from ..graph.site import Site
from ..graph.spellings.fused import operator_of
from ..graph.walking import name_of, operand, operands
from .hiding import fused_lengths
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer, reroute

_POSITION_IDS = 3


def _plan(subject: Subject) -> list[Edit]:
    edits: list[Edit] = []
    for site in subject.network.sites:
        mask = (
            operand(site.node, operator_of(site.node).bias or 0) if len(site.nodes) == 1 else None
        )
        if site.spelling == "Attention" and mask in subject.seen:
            assert mask
            rows = (1, *subject.seen[mask].shape)[-2]
            if rows == 1 < subject.seen[site.output].shape[-2]:
                edits.append(partial(_over_the_queries, subject, site, mask))
    for node in subject.network.nodes:
        if (node.domain, node.op_type) == ("", "RotaryEmbedding") and node.outputs[
            0
        ] in subject.seen:
            by_item = (
                [operands(node)[_POSITION_IDS]]
                if operand(node, _POSITION_IDS)
                else operands(node)[1:]
            )
            if subject.seen[by_item[0]].shape[0] < subject.seen[node.outputs[0]].shape[0]:
                edits.append(partial(_over_the_batch, subject, node, by_item))
    if not edits:
        raise NoRepair("it is no mask or rotary table that the runtime will not broadcast")
    return edits


def _over_the_queries(subject: Subject, site: Site, mask: ir.Value) -> Change:
    write = Writer(subject.network.model, site.node)
    queries, _ = fused_lengths(subject, site, write)
    reroute(site.node, mask, write.op("Expand", mask, write.shape(queries, 1)))
    return Change(f"{subject.network.name(site)}: its mask has a row for each query", ALL_INPUTS)


def _over_the_batch(subject: Subject, node: ir.Node, tables: list[ir.Value]) -> Change:
    write = Writer(subject.network.model, node)
    batch = write.size(operands(node)[0], 0)
    for table in tables:
        ones = [1] * (len(subject.seen[table].shape) - 1)
        reroute(node, table, write.op("Expand", table, write.shape(batch, *ones)))
    return Change(f"{name_of(node)}: its tables have a row for each batch item", ALL_INPUTS)


RULE = Rule((causes.REFUSED,), _plan)
