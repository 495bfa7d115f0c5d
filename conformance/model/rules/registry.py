"""Every rule. One fault can show as several causes, so those nearer to the root come first."""

from collections.abc import Collection
from typing import NamedTuple

from ..evaluate.failures import NodeFailed
from ..findings.causes import Cause
from . import (
    broadcasting,
    causal_mask,
    empty_rows,
    half_positions,
    half_range,
    padding_mask,
    positions,
    quantized_mask,
    rotary_tables,
    scale,
    softcap,
    unsigned_weights,
    weak_fill,
    window,
    window_attribute,
)
from .rule import Edit, NoRepair
from .subject import Subject

_FILES = (
    rotary_tables,
    *(broadcasting, window_attribute, quantized_mask, scale, softcap, causal_mask, window),
    *(padding_mask, weak_fill, empty_rows, positions, half_positions, half_range),
    unsigned_weights,
)
RULES = tuple(file.RULE for file in _FILES)
_OLDEST_OPSET = 11


class Plans(NamedTuple):
    edits: dict[Cause, list[Edit]]
    """In the order of the rules."""
    obstacles: dict[Cause, str]


def plans_for(subject: Subject, causes: Collection[Cause]) -> Plans:
    plans = Plans({}, dict.fromkeys(causes, "no rule repairs this"))
    if subject.network.model.opset_imports.get("", 0) < _OLDEST_OPSET:
        return Plans({}, dict.fromkeys(causes, f"the rules need opset {_OLDEST_OPSET} or later"))
    for rule in RULES:
        if not (its_own := [cause for cause in rule.causes if cause in plans.obstacles]):
            continue
        try:
            if not (edits := rule.plan(subject)):
                raise NoRepair("no site was found to be at fault")
        except (NoRepair, NodeFailed) as why:
            plans.obstacles.update(dict.fromkeys(its_own, str(why)))
        except KeyError:
            plans.obstacles.update(dict.fromkeys(its_own, "no evaluation reaches what it needs"))
        else:
            for cause in its_own:
                plans.edits[cause] = edits
                del plans.obstacles[cause]
    return plans
