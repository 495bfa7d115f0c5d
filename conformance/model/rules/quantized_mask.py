"""Once a mask has joined the logits, nothing quantizes them: its fill would set their step."""

from functools import partial

import onnx_ir as ir

from ..findings import causes
from ..findings.changes import NO_INPUTS, Change
from ..graph.operators import QUANTIZERS, REARRANGING
from ..graph.site import Site
from ..graph.terms import Bias, Choice, Replacement
from ..graph.walking import operands, upstream
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import reroute

_MAKING_A_MASK = REARRANGING | QUANTIZERS | {"Add", "Mul", "Slice", "Sub", "Where"}


def _plan(subject: Subject) -> list[Edit]:
    edits: list[Edit] = [
        partial(_bypass, subject, site, pairs)
        for site in subject.network.sites
        if len(site.nodes) > 1 and (pairs := _round_trips(site))
    ]
    if not edits:
        raise NoRepair("no site has a quantizer between its mask and its softmax")
    return edits


def _round_trips(site: Site) -> list[ir.Node]:
    """The DequantizeLinear of each pair that a mask, or logits with a mask in them, go through."""
    masks = {term.value for term in site.terms if isinstance(term, Bias | Choice | Replacement)}
    path = site.nodes[: site.nodes.index(site.node)]
    joined = next(
        (at for at, node in enumerate(path) if masks.intersection(node.inputs)), len(path)
    )
    nodes = [*path[joined:], *(node for mask in masks for node in upstream(mask, _MAKING_A_MASK))]
    return [node for node in dict.fromkeys(nodes) if _quantizer_before(node)]


def _quantizer_before(node: ir.Node) -> ir.Node | None:
    before = operands(node)[0].producer() if node.op_type == "DequantizeLinear" else None
    return before if before and before.op_type == "QuantizeLinear" else None


def _bypass(subject: Subject, site: Site, pairs: list[ir.Node]) -> Change:
    for node in pairs:
        quantizer = _quantizer_before(node)
        assert quantizer
        for reader in node.outputs[0].consumers():
            reroute(reader, node.outputs[0], operands(quantizer)[0])
    return Change(f"{subject.network.name(site)}: its masked logits stay in float", NO_INPUTS)


RULE = Rule((causes.ATTENTION_COLLAPSED, causes.MASK_QUANTIZED), _plan)
