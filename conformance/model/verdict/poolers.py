"""Outputs that rightly move with the padding, since they read a token that may be padding."""

from collections.abc import Sequence

import onnx_ir as ir

from ..evaluate.gaps import Gap
from ..evaluate.leaks import trace_leak
from ..evaluate.oracle import Oracle
from ..graph.operators import SELECTING
from ..scenarios.trial import Trial


def reads_a_padded_token(oracle: Oracle, trials: Sequence[Trial], trial: Trial, gap: Gap) -> bool:
    """Whether a gap comes only from picking the first or last token, as a pooler does."""
    if oracle.signature.output(gap.output).layout == "tokens":
        return False
    if trial.kind == "shorter":
        twins = (t for t in trials if t.kind == "padding" and t.first is trial.first)
        return any(_is_picked_in(oracle, twin, gap.output) for twin in twins)
    return trial.kind == "padding" and _is_picked(oracle, trial, gap)


def _is_picked_in(oracle: Oracle, trial: Trial, output: str) -> bool:
    moved = [gap for gap in oracle.observe(trial).gaps if gap.output == output and gap.size]
    return bool(moved) and all(_is_picked(oracle, trial, gap) for gap in moved)


def _is_picked(oracle: Oracle, trial: Trial, gap: Gap) -> bool:
    if not trial.first.is_padded_at_an_end:
        return False
    leak = trace_leak(oracle, trial, gap)
    selects = isinstance(leak.place, ir.Node) and leak.place.op_type in SELECTING
    return not leak.across_rows and (leak.place is None or selects)
