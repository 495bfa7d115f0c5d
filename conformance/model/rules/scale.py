"""The scale that the config states."""

from functools import partial

from ..findings import causes
from ..findings.changes import NO_INPUTS, Change
from ..graph.site import Site
from ..survey.contradictions import other_scale
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer, reroute, set_attribute


def _plan(subject: Subject) -> list[Edit]:
    edits: list[Edit] = [
        partial(_rescale, subject, site, geometry.scale, claimed)
        for site, geometry in subject.layers.items()
        if (claimed := other_scale(subject.own_claims, geometry))
    ]
    if not edits:
        raise NoRepair("no config says what the scale is")
    return edits


def _rescale(subject: Subject, site: Site, found: float, claimed: float) -> Change:
    if len(site.nodes) == 1:
        set_attribute(site.node, "scale", claimed)
    else:
        product = site.nodes[0]  # Scaling Q costs less than scaling the scores.
        write = Writer(subject.network.model, product)
        factor = write.constant(claimed / found, subject.seen[site.query].dtype)
        reroute(product, site.query, write.op("Mul", site.query, factor))
    text = f"{subject.network.name(site)}: its scale is {claimed:.4g}, and was {found:.4g}"
    return Change(text, NO_INPUTS)


RULE = Rule((causes.CONFIG_SCALE,), _plan)
