"""Ways to shape a case's inputs so that a particular mistake shows. Random inputs hide many.

Designs use elementwise arithmetic only, because matrix products differ between machines.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .case import Design, Draft
from .dtypes import Array

Profile = Callable[[Draft], Array]
"""A value for each key, or for each batch item, head and key."""


def hide(*places: Any) -> Design:
    """Hide these places of the mask, each given as `np.s_[...]`."""
    return fill(-np.inf, *places)


def fill(value: float | None, *places: Any) -> Design:
    """Put a value at these places of the mask. None is the dtype's lowest finite number."""

    def design(draft: Draft) -> None:
        for place in places:
            draft["mask"][place] = draft.precision.lowest if value is None else value

    return design


def scatter(draft: Draft) -> None:
    """Hide about two places in five, but no whole row, so that every slice of the mask differs."""
    mask = draft["mask"]
    score = draft.draw.uniform(*mask.shape)
    mask[(score < 0.4) & (score < score.max(axis=-1, keepdims=True))] = -np.inf


def bias(size: float = 2.0) -> Design:
    """Add a finite bias of both signs."""

    def design(draft: Draft) -> None:
        draft["mask"][...] += size * draft.draw.bell(*draft["mask"].shape)

    return design


def alibi(draft: Draft) -> None:
    """6.1: a penalty that grows with distance, at half the slope from one head to the next."""
    sizes = draft.sizes
    distance = abs(sizes.past + np.arange(sizes.queries)[:, None] - np.arange(sizes.total))
    draft["mask"][...] -= np.ldexp(
        distance, -1 - np.arange(sizes.heads)[:, None, None], dtype=float
    )


def band_with_globals(reach: int, *tokens: int) -> Design:
    """4.4: a band around the diagonal, and tokens that see and are seen by all."""

    def design(draft: Draft) -> None:
        index = np.arange(draft.sizes.keys)
        is_global = np.isin(index, tokens)
        seen = (abs(index[:, None] - index) <= reach) | is_global | is_global[:, None]
        draft["mask"][..., ~seen] = -np.inf

    return design


def valid(*lengths: int) -> Design:
    """7.2: the valid lengths of a static cache. The slots past them hold large, stale values."""

    def design(draft: Draft) -> None:
        draft["valid_lengths"][:] = lengths
        for item, length in enumerate(lengths):
            draft["v"][item, :, length:] += 100

    return design


def shift(name: str, by: float, place: Any = np.s_[...]) -> Design:
    def design(draft: Draft) -> None:
        draft[name][place] += by

    return design


def times(factor: float, *names: str) -> Design:
    def design(draft: Draft) -> None:
        for name in names:
            draft[name][...] *= factor

    return design


offset_values = shift("v", 2.0)
"""With a mean of 2, the mean of V cannot pass for zeros, and a wrong normaliser shows."""


def scores(profile: Profile, noise: float = 0.3) -> Design:
    """Give each key a chosen score against every query, plus noise of about this size.

    Q and K get a common direction that is spread over the whole head, so no element is large.
    """

    def design(draft: Draft) -> None:
        size, target = draft.sizes.head_size, np.asarray(profile(draft), float)
        gain = size * (draft.form.scale or 1 / math.sqrt(size))
        length = math.sqrt(max(1.0, abs(target).max() / abs(gain)))
        direction = np.where(draft.draw.uniform(size) < 0.5, -1.0, 1.0)
        draft["q"][...] = length * (direction + draft["q"] / 32)
        draft["k"][...] = (target[..., None] * direction / gain + noise * draft["k"]) / length

    return design


def level(base: float, *peaks: tuple[Any, float], spread: float = 0.0) -> Profile:
    """Scores at `base`, or up to `spread` below it, except for the keys given with their own."""

    def profile(draft: Draft) -> Array:
        target = base - spread * draft.draw.uniform(*draft["k"].shape[:3])
        for keys, score in peaks:
            target[:, :, keys] = score
        return target

    return profile


def ramp(first: float, last: float) -> Profile:
    def profile(draft: Draft) -> Array:
        count = draft.sizes.keys
        return first + (last - first) * np.arange(count) / (count - 1)

    return profile


def prefer_hidden(margin: float) -> Design:
    """Hidden keys would win by this margin and hold huge values. For masks without a query axis."""

    def design(draft: Draft) -> None:
        hidden = np.broadcast_to(draft["mask"][:, :, 0] < -1e4, draft["k"].shape[:3])
        scores(lambda _: np.where(hidden, margin, 0.0), noise=1.0)(draft)
        draft["v"][hidden] = 10_000

    return design


def tally(draft: Draft, name: str = "v") -> None:
    """Each key's value is ±1 in one column and 0 in the rest.

    A column then sums few keys, so one key lost or counted twice stands out of a long row.
    """
    values = draft[name]
    keys = np.arange(values.shape[2])
    own_column = np.s_[..., keys, keys % values.shape[3]]
    signs = np.where(values[own_column] < 0, -1.0, 1.0)
    values[...] = 0
    values[own_column] = signs


def values_follow_scores(draft: Draft) -> None:
    """V rises with the score and averages to zero, so the output measures the scale itself.

    Rounding errors cancel over many keys; an error in the scale does not.
    """
    target = 3 * draft.draw.uniform(*draft["k"].shape[:3]) - 1.5
    scores(lambda _: target, noise=0.1)(draft)
    # 0.438 is the mean of a score uniform in ±1.5 under softmax weights, over 1.5.
    draft["v"][...] = target[..., None] / 1.5 - 0.438 + draft["v"] / 16
