"""A mask over the queries, for a runtime that will not broadcast it."""

from collections.abc import Iterator
from functools import partial

import onnx_ir as ir

from ..findings import causes
from ..findings.changes import ALL_INPUTS, Change
from ..graph.site import Site
from ..graph.walking import operand
from .hiding import fused_lengths
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer, reroute

_MASK = 3


def _plan(subject: Subject) -> list[Edit]:
    if not (edits := list(_for_masks(subject))):
        raise NoRepair("it is no mask that the runtime will not broadcast")
    return edits


def _for_masks(subject: Subject) -> Iterator[Edit]:
    for site in subject.network.sites:
        mask = operand(site.node, _MASK)
        if site.spelling == "Attention" and mask and mask in subject.seen:
            rows = (1, *subject.seen[mask].shape)[-2]
            if rows == 1 < subject.seen[site.output].shape[-2]:
                yield partial(_over_the_queries, subject, site, mask)


def _over_the_queries(subject: Subject, site: Site, mask: ir.Value) -> Change:
    write = Writer(subject.network.model, site.node)
    queries, _ = fused_lengths(subject, site, write)
    reroute(site.node, mask, write.op("Expand", mask, write.shape(queries, 1)))
    return Change(f"{subject.network.name(site)}: its mask has a row for each query", ALL_INPUTS)


RULE = Rule((causes.REFUSED,), _plan)
