"""A layer that the causal mask leaves out, where the others have it."""

from collections.abc import Callable
from functools import partial

import onnx_ir as ir

from ..findings import causes
from ..findings.changes import NO_INPUTS, Change
from ..graph.site import Site
from .hiding import hider, key_offsets
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer


def _plan(subject: Subject) -> list[Edit]:
    own = subject.network.sites_within(subject.signature.token_inputs)
    found = subject.anatomies(subject.samples[:1])
    layers = {site: found[site][0] for site in own if site in found}
    if not any(anatomy.is_causal for anatomy in layers.values()):
        raise NoRepair("no layer has a causal mask, so the model may be meant to have none")
    if subject.signature.capacity:
        raise NoRepair("in a cache of fixed size, the queries' positions are not known")
    return [
        partial(_edit, subject, site, hider(subject, site, _not_later))
        for site, anatomy in layers.items()
        if not anatomy.is_causal
    ]


def _not_later(write: Writer, queries: ir.Value, keys: ir.Value) -> ir.Value:
    return write.op("Less", key_offsets(write, queries, keys), write.constant(1))


def _edit(subject: Subject, site: Site, hide: Callable[[], None]) -> Change:
    hide()
    return Change(f"{subject.network.name(site)}: it is causal, as the others are", NO_INPUTS)


RULE = Rule((causes.CAUSAL_MASK_MISSING,), _plan)
