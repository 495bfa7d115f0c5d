"""A mask that only lowers its keys gets a fill that no score outgrows."""

from functools import partial

import numpy as np

from ..findings import causes
from ..findings.changes import NO_INPUTS, Change, Spared
from ..graph.site import Site
from ..graph.terms import HIDING_FILL, Bias, KeyMask, Replacement, Term
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer, fill_for, reroute, set_attribute


def _plan(subject: Subject) -> list[Edit]:
    edits: list[Edit] = []
    for site, (anatomy, _) in subject.anatomies(subject.padded("right")).items():
        fill, dtype = anatomy.hiding.fill, subject.seen[site.output].dtype
        terms: list[Term] = [t for t in site.terms if isinstance(t, Bias | KeyMask | Replacement)]
        if terms and fill is not None and fill > fill_for(dtype) / 2:
            # A weak causal mask shows on every input.
            spared = NO_INPUTS if anatomy.is_causal else Spared("none")
            edits.append(partial(_strengthen, subject, site, terms, fill, spared))
    if not edits:
        raise NoRepair("no site has a fill that could be lower in its type")
    return edits


def _strengthen(
    subject: Subject, site: Site, terms: list[Term], fill: float, spared: Spared
) -> Change:
    for term in terms:
        if isinstance(term, KeyMask):
            lowest = fill_for(subject.seen[site.output].dtype)
            set_attribute(site.node, "mask_filter_value", lowest)
        elif subject.seen[term.value].dtype != bool:
            _lower(subject, site, term, fill)
    return Change(f"{subject.network.name(site)}: its fill of {fill:g} now hides for good", spared)


def _lower(subject: Subject, site: Site, term: Term, fill: float) -> None:
    """What lies under half the fill is a hidden key. A bias for positions stays as it is."""
    node = next(node for node in site.nodes if term.value in node.inputs)
    write, dtype = Writer(subject.network.model, node), subject.seen[term.value].dtype
    sign = -1 if isinstance(term, Bias) and term.is_subtracted else 1
    signed = write.op("Mul", write.cast(term.value, np.float32), write.constant(sign, np.float32))
    is_hidden = write.op("Less", signed, write.constant(max(fill / 2, HIDING_FILL), np.float32))
    lowest = write.constant(sign * fill_for(dtype), dtype)
    reroute(node, term.value, write.op("Where", is_hidden, lowest, term.value))


RULE = Rule((causes.MASK_TOO_WEAK,), _plan)
