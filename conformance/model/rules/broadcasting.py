"""A mask over the queries, or a table over the batch, for a runtime that will not broadcast it."""

from collections.abc import Iterator
from functools import partial

import onnx_ir as ir

from ..findings import causes
from ..findings.changes import ALL_INPUTS, Change
from ..graph.site import Site
from ..graph.walking import name_of, operand, operands
from .hiding import fused_lengths
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer, reroute

_MASK = 3
_POSITION_IDS = 3


def _plan(subject: Subject) -> list[Edit]:
    if not (edits := [*_for_masks(subject), *_for_rotary_tables(subject)]):
        raise NoRepair("it is no mask or rotary table that the runtime will not broadcast")
    return edits


def _for_masks(subject: Subject) -> Iterator[Edit]:
    for site in subject.network.sites:
        mask = operand(site.node, _MASK)
        if site.spelling == "Attention" and mask and mask in subject.seen:
            rows = (1, *subject.seen[mask].shape)[-2]
            if rows == 1 < subject.seen[site.output].shape[-2]:
                yield partial(_over_the_queries, subject, site, mask)


def _for_rotary_tables(subject: Subject) -> Iterator[Edit]:
    for node in subject.network.nodes:
        is_rotary = (node.domain, node.op_type) == ("", "RotaryEmbedding")
        if is_rotary and node.outputs[0] in subject.seen:
            positions = operand(node, _POSITION_IDS)
            by_item = [positions] if positions else operands(node)[1:]
            if subject.seen[by_item[0]].shape[0] < subject.seen[node.outputs[0]].shape[0]:
                yield partial(_over_the_batch, subject, node, by_item)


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
