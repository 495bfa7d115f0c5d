"""A row with no visible key gives zeros, and not NaN."""

from functools import partial

import numpy as np

from ..findings import causes
from ..findings.changes import ALL_INPUTS, Change
from ..graph.site import Site
from ..graph.terms import Bias
from .hiding import logits_of
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer, reroute


def _plan(subject: Subject) -> list[Edit]:
    """In every site: the first NaN hides which of the later ones would make their own."""
    edits: list[Edit] = []
    for site in subject.network.sites:
        if site.guarded or not site.terms or site.output not in subject.seen:
            continue
        if len(site.nodes) > 1:
            edits.append(partial(_guard, subject, site))
        elif _float_biases(subject, site):
            edits.append(partial(_raise_the_fill, subject, site))
    if not edits:
        raise NoRepair("no site has a mask that makes the NaN")
    return edits


def _guard(subject: Subject, site: Site) -> Change:
    """Empty rows are found in the logits, so NaN that comes from elsewhere is not hidden."""
    _, logits = logits_of(site)
    # A softmax that is spelt with Exp has its weights only just before the last product.
    weights = (site.nodes[-2] if site.node.op_type == "Exp" else site.node).outputs[0]
    readers = sorted(weights.consumers(), key=subject.network.nodes.index)
    write, dtype = Writer(subject.network.model, readers[0]), subject.seen[weights].dtype
    peak = write.cast(write.row_maximum(logits), np.float32)
    is_empty = write.op("Equal", peak, write.constant(-np.inf, np.float32))
    guarded = write.op("Where", is_empty, write.constant(0, dtype), weights)
    for reader in readers:
        reroute(reader, weights, guarded)
    return Change(f"{subject.network.name(site)}: a row with no key gives zeros", ALL_INPUTS)


def _float_biases(subject: Subject, site: Site) -> list[Bias]:
    biases = (term for term in site.terms if isinstance(term, Bias))
    return [term for term in biases if subject.seen[term.value].dtype != bool]


def _raise_the_fill(subject: Subject, site: Site) -> Change:
    write = Writer(subject.network.model, site.node)
    for term in _float_biases(subject, site):
        finite = write.op("Max", term.value, write.fill(subject.seen[term.value].dtype))
        reroute(site.node, term.value, finite)
    return Change(f"{subject.network.name(site)}: its bias is kept finite", ALL_INPUTS)


RULE = Rule((causes.EMPTY_ROW_NAN,), _plan)
