"""What is wrong with the masks where padding, the future or another row gets through."""

import math

import numpy as np

from ....spec.dtypes import Array
from ..evaluate.anatomy import Anatomy, anatomies
from ..evaluate.gaps import Gap
from ..evaluate.leaks import trace_leak
from ..evaluate.oracle import Oracle
from ..findings import causes
from ..findings.causes import Cause
from ..findings.finding import Finding, Where
from ..graph.site import Site
from ..graph.walking import name_of
from ..interface.signature import CONTENTS
from ..scenarios.samples import Tokens, unpadded
from ..scenarios.trial import Trial
from ..survey.causality import causal_cause

_MODEST_FILL = -1e5
"""Scores can outgrow a fill above this."""


def explain_leak(oracle: Oracle, trial: Trial, gap: Gap) -> Finding:
    leak = trace_leak(oracle, trial, gap)
    where: Where = "an output"
    if isinstance(leak.place, Site):
        where = oracle.network.name(leak.place)
    elif leak.place is not None:
        where = name_of(leak.place)
    if leak.across_rows:
        return Finding(causes.BATCH_MIXING, where)
    anatomy = None
    if isinstance(leak.place, Site):
        anatomy = anatomies(oracle.stepper, oracle.signature, trial.first).get(leak.place)
    if anatomy is None or not isinstance(leak.place, Site):
        return Finding(causes.CAUSAL_LEAK if trial.kind == "future" else causes.PADDING_LEAK, where)
    if trial.kind == "future":
        return Finding(causal_cause(anatomy), where)
    real = {side: trial.first.real[side] for side in leak.sides}
    cause = padding_cause(oracle, leak.place, anatomy, real, is_leaking=True)
    is_vague = cause in (None, causes.MASK_TOO_WEAK, causes.MASK_INEFFECTIVE)
    if is_vague and _hides_each_token_from_itself(oracle, leak.place):
        cause = (
            causes.CAUSAL_TOO_STRICT
        )  # The first token sees nothing, so it averages the padding.
    return Finding(cause or causes.MASK_INEFFECTIVE, where)


def _hides_each_token_from_itself(oracle: Oracle, site: Site) -> bool:
    if not oracle.signature.causal:
        return False
    usual = anatomies(oracle.stepper, oracle.signature, unpadded(oracle.signature)).get(site)
    return usual is not None and causal_cause(usual) == causes.CAUSAL_TOO_STRICT


def padding_cause(
    oracle: Oracle, site: Site, anatomy: Anatomy, real: Tokens, is_leaking: bool = False
) -> Cause | None:
    """What is wrong with the way that a site hides the padding of these sides, if it shows.

    `is_leaking` says that padded content is known to get through this site.
    """
    hiding, keys = anatomy.hiding, anatomy.geometry.keys
    sides = [side for side in real if keys in (None, real[side].shape[1])] or list(real)
    padders = {port.name for side in sides for port in oracle.signature.padders(side)}
    if anatomy.geometry.wrong_axis:
        return causes.SOFTMAX_AXIS
    if not padders & _inputs_that_mask(oracle, site, anatomy, padders):
        return causes.MASK_MISSING
    if hiding.by_length:
        return causes.MASK_AS_LENGTH
    padding = ~real[sides[0]]
    marked = _marked_for_every_query(hiding.marked, padding.shape)
    if marked is None or np.array_equal(marked, padding):
        only_lowers = not np.array_equal(hiding.hidden, hiding.marked)
        is_outgrown = (
            is_leaking and marked is not None and (hiding.fill or -math.inf) > _MODEST_FILL
        )
        return causes.MASK_TOO_WEAK if only_lowers or is_outgrown else None
    if np.array_equal(marked, ~padding):
        return causes.MASK_INVERTED
    if np.array_equal(marked, np.sort(padding, axis=1)):
        return causes.MASK_AS_LENGTH
    return causes.MASK_INEFFECTIVE


def _inputs_that_mask(
    oracle: Oracle, site: Site, anatomy: Anatomy, padders: set[str]
) -> frozenset[str]:
    sources = oracle.network.sources
    if anatomy.hiding.by_length or anatomy.hiding.marked.any():
        return sources(*site.masks)
    # DeBERTa's position scores come from tokens that the mask has zeroed, and hide nothing.
    contents = {port.name for port in oracle.signature.having(*CONTENTS)} - padders
    return sources(*(mask for mask in site.masks if not contents & sources(mask)))


def _marked_for_every_query(marked: Array, shape: tuple[int, ...]) -> Array | None:
    """A table of batch by keys, if the mask can be read as one."""
    batch, keys = shape
    if marked.shape[-1:] != (keys,) or marked.size % (batch * keys):
        return None
    return np.array(marked.reshape(batch, -1, keys).all(axis=1))
