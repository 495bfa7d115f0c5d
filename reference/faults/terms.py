"""Faults of sinks, ALiBi's slopes, partial rotation and the log-sum-exp."""

import math
from dataclasses import replace

import numpy as np

from ...spec.dtypes import Array
from ..forward import Attention
from .fault import Fault, assign, empty_rows, hides


def _has_sinks(a: Attention) -> bool:
    return a.form.sinks


def _has_lse(a: Attention) -> bool:
    return a.form.lse


def _has_slopes(a: Attention) -> bool:
    return a.form.alibi


def _in_each_split(a: Attention, length: int) -> Array:
    """A negative length is a number of splits."""
    splits = -length if length < 0 else -(-a.sizes.total // length)
    return np.asarray(a.sinks + math.log(splits))


def _of_kv_head(a: Attention, _: None) -> Array:
    return np.asarray(a.sinks[np.arange(a.sizes.heads) * a.sizes.kv_heads // a.sizes.heads])


def _without_position_ids(a: Attention, _: None) -> None:
    a.form = replace(a.form, position_ids=False)


def _across_the_head(a: Attention, _: None) -> tuple[slice, slice]:
    half, count = a.sizes.head_size // 2, a.form.rotated // 2
    return slice(0, count), slice(half, half + count)


# fmt: off
FAULTS = (
    Fault("sinks-ignored", "6.5", "the sinks are ignored",
          "add exp(sink - maximum) to the softmax's sum",
          assign(sinks=lambda a, _: a.sinks - np.inf), _has_sinks),
    Fault("sinks-scaled", "6.5",
          "the sinks are multiplied by the scale, or are not in the base of the exp",
          "a sink is a logit as it stands: convert it as the scaled scores are converted",
          assign(sinks=lambda a, factor: a.sinks * (factor or a.scale)), _has_sinks,
          (None, math.log(2), 1 / math.log(2))),
    Fault("sinks-of-first-head", "6.5", "every head uses the first head's sink",
          "index the sinks by query head", assign(sinks=lambda a, _: a.sinks[:1]), _has_sinks),
    Fault("sinks-by-kv-head", "6.5", "the sinks are indexed by KV head",
          "index the sinks by query head", assign(sinks=_of_kv_head),
          lambda a: a.form.sinks and a.sizes.heads > a.sizes.kv_heads > 1),
    Fault("sinks-in-each-split", "6.5", "the sink is counted once in each split of the keys",
          "add the sink once, when the splits are merged", assign(sinks=_in_each_split),
          _has_sinks, (64, 16, 32, 128, 256, 512, -2, -4)),
    Fault("sinks-not-shifted", "6.5", "the row's maximum is not subtracted from the sink",
          "add exp(sink - maximum), not exp(sink), to the softmax's sum",
          assign(sinks=lambda a, _: a.sinks + np.nan_to_num(a.logits.max(-1, keepdims=True),
                                                            neginf=0)), _has_sinks),

    Fault("lse-in-base-2", "8.4", "the log-sum-exp is in base 2",
          "multiply it by ln 2", assign(lse=lambda a, _: a.lse / math.log(2)), _has_lse),
    Fault("lse-without-maximum", "8.4", "the log-sum-exp lacks the row's maximum",
          "return maximum + log(sum)", assign(lse=lambda a, _: a.lse - a.peak[..., 0]), _has_lse),
    Fault("lse-maximum-unscaled", "8.4", "the log-sum-exp holds the maximum of unscaled products",
          "multiply the maximum by the scale",
          assign(lse=lambda a, _: a.lse + a.peak[..., 0] * (1 / a.scale - 1)),
          lambda a: a.form.lse and a.form.scale != 0),
    Fault("lse-of-empty-rows", "8.4",
          "the log-sum-exp of a row with no visible key is not infinite, so it spoils a merge",
          "return -inf for such a row",
          assign(lse=lambda a, value: np.where((empty_rows(a) & a.exists)[..., 0], value, a.lse)),
          lambda a: a.form.lse and hides(a), (0.0, np.nan)),

    Fault("slopes-ignored", "6.1", "ALiBi's slopes are ignored",
          "subtract slope * distance from each score", assign(slopes=lambda a, _: 0 * a.slopes),
          _has_slopes),
    Fault("slopes-of-first-item", "6.1", "every batch item uses the first item's ALiBi slopes",
          "slopes may have a batch axis", assign(slopes=lambda a, _: a.slopes[:1]), _has_slopes),
    Fault("distances-signed", "6.1", "ALiBi favours later keys: the distance keeps its sign",
          "take the absolute distance",
          assign(distances=lambda a, _: a.positions - np.arange(a.sizes.total)), _has_slopes),
    Fault("distances-top-left", "6.1", "ALiBi measures from the query's index, not its position",
          "add the number of keys less the number of queries to the index",
          assign(distances=lambda a, _: abs(a.rows[:, None] - np.arange(a.sizes.total))),
          _has_slopes),

    Fault("position-ids-ignored", "6.2", "rotary positions are counted, and the given ones ignored",
          "read the tables at the position ids", _without_position_ids,
          lambda a: a.form.position_ids),
    Fault("rope-pairs-across-head", "6.2",
          "a partial rotation pairs features half a head apart",
          "pair features within the rotated part", assign(pairs=_across_the_head),
          lambda a: a.form.rotated and a.form.rope == "half"),
)
