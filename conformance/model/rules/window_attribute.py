"""The window of ONNX's Attention as a mask, for a runtime that ignores the attribute."""

from functools import partial

import onnx_ir as ir

from ..findings import causes
from ..findings.changes import ALL_INPUTS, Change
from ..graph.site import Site
from ..graph.walking import operand
from .hiding import hider
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer

_SIDES = ("left_window_size", "right_window_size")
_PAST_KEY, _VALID_LENGTHS = 4, 6
_UNBOUNDED = 2**40


def _plan(subject: Subject) -> list[Edit]:
    edits: list[Edit] = [
        partial(_as_a_mask, subject, site)
        for site in subject.network.sites
        if site.spelling == "Attention"
        and site.output in subject.seen
        and any(site.node.attributes.get_int(side, -1) >= 0 for side in _SIDES)
        and not operand(site.node, _VALID_LENGTHS)
    ]
    if not edits:
        raise NoRepair("no rule knows another form of this graph for the runtime")
    return edits


def _as_a_mask(subject: Subject, site: Site) -> Change:
    node, past = site.node, operand(site.node, _PAST_KEY)
    sizes = [node.attributes.get_int(side, -1) for side in _SIDES]
    left, right = (_UNBOUNDED if size < 0 else size for size in sizes)

    def within(write: Writer, queries: ir.Value, keys: ir.Value) -> ir.Value:
        offset = write.size(past, 2) if past else write.constant(0)
        positions = write.reshape(write.op("Add", write.count_to(queries), offset), 1, 1, -1, 1)
        behind = write.op("Sub", positions, write.count_to(keys))
        is_recent = write.op("Less", behind, write.constant(left + 1))
        return write.op("And", is_recent, write.op("Greater", behind, write.constant(-right - 1)))

    hider(subject, site, within)()
    for side in _SIDES:
        node.attributes.pop(side, None)
    return Change(f"{subject.network.name(site)}: its window is a mask", ALL_INPUTS)


RULE = Rule((causes.RUNTIME_DIFFERS, causes.REFUSED), _plan)
