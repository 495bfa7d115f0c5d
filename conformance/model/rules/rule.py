"""What a rule is."""

from collections.abc import Callable
from dataclasses import dataclass

from ..findings.causes import Cause
from ..findings.changes import Change
from .subject import Subject

Edit = Callable[[], Change]
"""Rewrites the graph when it is called."""


class NoRepair(Exception):
    """Why a rule does not apply to this file. Where it would have to guess, it does not."""


@dataclass(frozen=True)
class Rule:
    causes: tuple[Cause, ...]
    plan: Callable[[Subject], list[Edit]]
    """It changes nothing, so that `model` can ask it too. It may raise NoRepair."""
