"""The softcap that the config states."""

from functools import partial

import onnx_ir as ir

from ..findings import causes
from ..findings.changes import NO_INPUTS, Change
from ..graph.site import Site
from ..graph.terms import Bias, Choice
from .hiding import logits_of
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer, reroute, set_attribute

_TAKE_A_CAP = ("Attention", "com.microsoft.GroupQueryAttention")


def _plan(subject: Subject) -> list[Edit]:
    edits: list[Edit] = []
    cap = subject.own_claims.softcap
    for site, geometry in subject.layers.items():
        if not cap or geometry.softcap == cap:
            continue
        if site.spelling not in _TAKE_A_CAP and (len(site.nodes) == 1 or geometry.softcap):
            raise NoRepair(f"{site.spelling} takes no cap, or has another one built in")
        first = _first_after_scores(site) if len(site.nodes) > 1 else None
        edits.append(partial(_cap, subject, site, first, cap))
    if not edits:
        raise NoRepair("no config says what the cap is")
    return edits


def _first_after_scores(site: Site) -> ir.Node:
    """The cap comes after the scale and before any mask."""
    masks = {term.value for term in site.terms if isinstance(term, Bias | Choice)}
    last, _ = logits_of(site)
    before = site.nodes[: site.nodes.index(last) + 1]
    first = next((node for node in before if masks.intersection(node.inputs)), last)
    if any(node.op_type in ("Mul", "Div") for node in before[before.index(first) :]):
        raise NoRepair("the scale comes after the mask, so there is no place for the cap")
    return first


def _cap(subject: Subject, site: Site, first: ir.Node | None, cap: float) -> Change:
    if first is None:
        set_attribute(site.node, "softcap", float(cap))
    else:
        scores = site.nodes[site.nodes.index(first) - 1].outputs[0]
        write = Writer(subject.network.model, first)
        size = write.constant(cap, subject.seen[scores].dtype)
        reroute(
            first, scores, write.op("Mul", write.op("Tanh", write.op("Div", scores, size)), size)
        )
    return Change(f"{subject.network.name(site)}: its scores are capped at {cap:g}", NO_INPUTS)


RULE = Rule((causes.CONFIG_SOFTCAP,), _plan)
