"""The file's padding mask reaches each site whole: not as a length, and in every layer."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx_ir as ir

from ..evaluate.anatomy import Anatomy
from ..findings import causes
from ..findings.changes import Change, Spared
from ..graph.operators import REARRANGING
from ..graph.site import Site
from ..graph.spellings.fused import operator_of
from ..graph.walking import operands, upstream
from ..interface.signature import CONTENTS, MASKS, Input
from ..locate.masking import padding_cause
from ..scenarios.samples import Sample
from .hiding import hider
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer, reroute, set_input

_COMPARISONS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})
_MAKING_A_MASK = REARRANGING | _COMPARISONS | {"Add", "And", "Mul", "Not", "Or", "Sub", "Where"}
_LONGER_THAN_ANY = 2**30


def _plan(subject: Subject) -> list[Edit]:
    edits = [
        edit
        for site, (anatomy, sample) in subject.anatomies(subject.padded("left", "right")).items()
        if (edit := _for_site(subject, site, anatomy, sample))
    ]
    if not edits:
        raise NoRepair("no site was found whose keys are those of one padding mask")
    return edits


def _for_site(subject: Subject, site: Site, anatomy: Anatomy, sample: Sample) -> Edit | None:
    if (mask := _mask_over_keys(subject, site, anatomy, sample)) is None:
        return None
    cause = padding_cause(subject.oracle, site, anatomy, {mask.side: sample.real[mask.side]})
    if cause not in (causes.MASK_MISSING, causes.MASK_AS_LENGTH):
        return None
    is_length, steps = cause == causes.MASK_AS_LENGTH, list[Callable[[], None]]()
    if len(site.nodes) == 1 and operator_of(site.node).key_mask is not None:
        steps.append(partial(_as_key_mask, subject, site, mask))
    else:
        if is_length:
            steps.append(_without_the_length(subject, site, mask))
        steps.append(hider(subject, site, partial(_shown, subject, mask)))

    def edit() -> Change:
        for step in steps:
            step()
        instead = " in place of a length" if is_length else ""
        text = f"{subject.network.name(site)}: it gets {mask.name}{instead}"
        return Change(text, Spared("right" if is_length else "none"))

    return edit


def _mask_over_keys(subject: Subject, site: Site, anatomy: Anatomy, sample: Sample) -> Input | None:
    """The one input that marks the padding of this site's keys."""
    signature, sources = subject.signature, subject.network.sources(site.key, *site.other_contents)
    sides = {port.side for port in signature.having(*CONTENTS) if port.name in sources}
    fitting = [
        port
        for side in sides
        for port in signature.padders(side)
        if port.role in MASKS
        and port.index_of("batch") == 0
        and len(port.axes) == 2
        and anatomy.geometry.keys in (None, sample.real[side].shape[1])
    ]
    return fitting[0] if len(fitting) == 1 else None


def is_real(subject: Subject, mask: Input, write: Writer) -> ir.Value:
    """A table of batch by tokens."""
    given = subject.network.inputs[mask.name]
    is_set = given if mask.dtype == bool else write.cast(given, bool)
    return is_set if mask.role == "mask" else write.op("Not", is_set)


def _shown(subject: Subject, mask: Input, write: Writer, *lengths: ir.Value) -> ir.Value:
    return write.reshape(is_real(subject, mask, write), 0, 1, 1, -1)


def _as_key_mask(subject: Subject, site: Site, mask: Input) -> None:
    write, index = Writer(subject.network.model, site.node), operator_of(site.node).key_mask
    assert index is not None
    set_input(site.node, index, write.cast(is_real(subject, mask, write), np.int32))


def _without_the_length(subject: Subject, site: Site, mask: Input) -> Callable[[], None]:
    """Where a key's index is compared with the mask's sum, it is now always the smaller."""
    making = {node for value in site.masks for node in upstream(value, _MAKING_A_MASK)}
    found = [
        (node, value)
        for node in making
        if node.op_type in _COMPARISONS
        for value in operands(node)
        if subject.network.sources(value) == {mask.name}
        and any(step.op_type == "ReduceSum" for step in upstream(value, REARRANGING))
    ]
    if not found:
        raise NoRepair(f"{site.spelling} is told a length in a way that takes no mask")

    def lift() -> None:
        for node, length in found:
            write, dtype = Writer(subject.network.model, node), subject.seen[length].dtype
            reroute(node, length, write.op("Add", length, write.constant(_LONGER_THAN_ANY, dtype)))

    return lift


RULE = Rule((causes.MASK_AS_LENGTH, causes.MASK_MISSING), _plan)
