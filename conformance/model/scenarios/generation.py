"""Padding as a decoder meets it while it generates, and the unused slots of a cache."""

from collections.abc import Iterator
from dataclasses import replace

from ..interface.signature import Signature
from . import cached, padding
from .maker import TrialMaker
from .trial import Trial

PADS = 3
_SPARE_SLOTS = 5


def trials(make: TrialMaker) -> Iterator[Trial]:
    signature, usual = make.signature, make.usual
    length = usual.sizes["keys"]
    styles = make.styles("main", length)
    can_grow = (
        signature.varies("query")
        and not usual.past
        and signature.lengths.reachable >= length + PADS
    )
    if can_grow and signature.generates and "left" in styles:
        padded = (usual.with_padding_at(0, PADS),)
        scenario = padding.SCENARIOS["left"]
        yield Trial(scenario, "amount", "shifted", usual, padded, optional=True, tags=("padding",))
    if can_grow and "right" in styles and length > 2 and can_resume_after_padding(signature):
        prompt = length - 2
        whole = usual.with_padding_at(prompt, PADS)
        edges = (0, *range(prompt + PADS, length + PADS + 1))
        steps = tuple(map(whole.part, edges[:-1], edges[1:]))
        yield Trial(cached.SCENARIO, "right padding", "resumed", usual, steps, optional=True)
    if signature.varies("past") and (signature.capacity or signature.takes_last_keys):
        step = usual.part(length - 1, length) if signature.varies("query") else usual
        stale = replace(step, spare_slots=_SPARE_SLOTS)
        yield Trial(cached.SCENARIO, "unused slots", "slots", step, (stale,))


def can_resume_after_padding(signature: Signature) -> bool:
    """Whether it can be told where each row's text goes on. A window counts padding as keys."""
    can_step = signature.varies("past") and signature.returns_its_cache and not signature.capacity
    if not can_step or not signature.generates:
        return False
    narrowest = min(signature.lengths.windows, default=2**31)
    takes_positions = signature.having("positions") and narrowest > signature.sizes["query"] + PADS
    return signature.takes_last_keys or bool(takes_positions)
