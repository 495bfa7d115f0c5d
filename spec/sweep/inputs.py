"""Inputs that hold several hard cases at once, since a path may be reached by only one case.

Four features of Q and K steer the scores. Neighbouring heads, queries and batch items use them in
different ways, so even one query of three heads meets mild, huge and very negative logits.
"""

import math

import numpy as np

from ..case import Draft
from ..designs import bias, scatter, tally
from ..serving_designs import sinks, slopes

LEAST_HEAD_SIZE = 8
_STEER = 8.0
"""The size of a steering feature in K. Q has the rest, so that neither is large."""


def hard_rows(draft: Draft) -> None:
    sizes, query = draft.sizes, draft["q"]
    scale = draft.form.scale or sizes.head_size**-0.5
    query *= 1 / (scale * math.sqrt(sizes.head_size))  # Scores have unit variance at any scale.
    noticeable = sizes.total.bit_length() // 2  # The end keys then get a tenth of the weight.
    # Added to: every score, the first key's, the last key's, and a ramp over the keys.
    roles = np.array(
        [
            (0, noticeable, noticeable, 0),
            (100, 0, 30, 0),
            (-200, 30, 0, 0),
            (0, 0, 0, 6),
            (100, 30, 0, 0),
            (-200, 0, 30, 0),
            (0, 0, 0, 0),
        ]
    )
    item, head, row = np.indices(query.shape[:3])
    query[..., :4] = roles[(3 * item + head + row) % len(roles)] / (_STEER * scale)
    place = np.arange(sizes.total)
    steering = [place >= 0, place == 0, place == sizes.total - 1, place / sizes.total]
    by_key = _STEER * np.stack(steering, axis=-1)
    draft["k"][..., :4] = by_key[sizes.past :]
    if sizes.past:
        draft["past_key"][..., :4] = by_key[: sizes.past]


def telling_values(draft: Draft) -> None:
    """Most columns tally the keys. The last stays near 2, so that zeros cannot pass."""
    names = [name for name in ("past_value", "v") if name in draft.tensors]
    near_two = [2 + draft[name][..., -1] / 8 for name in names]
    for name, last in zip(names, near_two, strict=True):
        tally(draft, name)
        draft[name][..., -1] = last


def hiding(draft: Draft) -> None:
    """Whole tiles are hidden at either end, and some row is empty wherever another is left."""
    form, sizes = draft.form, draft.sizes
    if form.cache == "static":
        spare = sizes.keys - sizes.queries
        lengths = sizes.keys - np.array([spare * 2 // 3, 0, spare])[np.arange(sizes.batch) % 3]
        if form.ragged:  # The second item keeps all its queries, and a single item nearly all.
            queries = np.array([-(-sizes.queries * 3 // 4), sizes.queries, 1])
            draft["query_lengths"][:] = queries[np.arange(sizes.batch) % 3]
            lengths = np.minimum(lengths, sizes.keys)
        draft["valid_lengths"][:] = lengths
        for item, length in enumerate(lengths):
            draft["v"][item, :, length:] += 100
    if form.sinks:
        sinks(sizes.total.bit_length() * 0.7, 2, 128)(draft)
    if form.alibi:
        slopes(draft)
    if not form.mask:
        return
    mask, third = draft["mask"], sizes.keys // 3
    if form.mask_axes == "B11S":
        mask[0, ..., : third + sizes.keys // 4] = mask[0, ..., -2:] = -np.inf
        mask[1:2, ..., -third:] = mask[2:3] = -np.inf
        return
    scatter(draft)
    if form.mask == "add":
        bias()(draft)
    rows = mask.reshape(-1, sizes.keys)
    rows[0, :third] = -np.inf
    if len(rows) > 1:
        rows[-1] = -np.inf
