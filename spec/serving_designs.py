"""Designs for the inputs that serving brings: lengths, pages, scales, sinks and slopes."""

import numpy as np

from .case import Design, Draft
from .designs import valid
from .storing import LARGEST_CODE, quantised


def ragged(*lengths: tuple[int, int]) -> Design:
    """7.4: each sequence's queries and keys. Neighbours' values differ by much, so a leak shows."""

    def design(draft: Draft) -> None:
        queries, keys = zip(*lengths, strict=True)
        draft["query_lengths"][:] = queries
        draft["v"][1::2] += 4
        valid(*keys)(draft)

    return design


def shared_prefix(tokens: int) -> Design:
    """7.5: every sequence starts alike, so they share those pages."""

    def design(draft: Draft) -> None:
        for name in "kv":
            draft[name][1:, :, :tokens] = draft[name][0, :, :tokens]

    return design


def sinks(*logits: float) -> Design:
    """6.5: these, repeated over the heads."""

    def design(draft: Draft) -> None:
        draft["sinks"][:] = np.resize(logits, draft.sizes.heads)

    return design


def slopes(draft: Draft) -> None:
    """6.1: they differ by head and item. None is so steep that a kernel's shortcut loses digits."""
    item, head = np.indices(draft["slopes"].shape)
    draft["slopes"][...] = 8 / draft.sizes.total / (1 + (head + 2 * item) % 5)


def scattered_positions(draft: Draft) -> None:
    """6.2: out of order and with repeats, as in packed or left-padded rows."""
    ids = draft["position_ids"]
    ids[...] = np.floor(draft.draw.uniform(*ids.shape) * draft.sizes.of("positions"))


def on_the_codes(draft: Draft) -> None:
    """7.6: every key and value is a code times a power of two, so storing it loses nothing."""
    kind = draft.form.quantised
    for name, past, finer in (("k", "past_key", 0), ("v", "past_value", 1)):
        scale = draft[f"{name}_scale"]
        halvings = LARGEST_CODE[kind].bit_length() - 2 + finer
        steps = np.floor(3 * draft.draw.uniform(*scale.shape)).astype(int) * draft.form.per_channel
        scale[...] = np.ldexp(1.0, -halvings - steps)
        for part in (name, past):
            draft[part][...] = quantised(draft[part], scale, kind)
