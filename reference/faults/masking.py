"""Faults in which keys a query sees."""

import numpy as np

from ...spec.dtypes import Array
from ..forward import Attention
from .fault import TILES, Fault, assign, empty_rows, hides, keys, longer_than

_LEAST_HIDDEN = ("all", "in reach", "unmasked", "once", "valid")


def _causal(a: Attention) -> bool:
    return a.form.causal


def _masked(a: Attention) -> bool:
    return bool(a.form.mask)


def _additive(a: Attention) -> bool:
    return a.form.mask.startswith("add")


def _under_diagonal(a: Attention, last: Array) -> Array:
    """The reach with another last key for each row, and the other rules as they were."""
    upper = keys(a) <= last
    reach: Array = upper & (a.reach | (keys(a) > a.positions)) & _valid(a)
    return reach


def _valid(a: Attention) -> Array:
    return keys(a) < a.inputs.get("valid_lengths", np.array(np.inf)).reshape(-1, 1, 1, 1)


def _filled(a: Attention, setting: tuple[str, float]) -> Array:
    how, value = setting
    logits = a.capped + a.bias
    filled = np.where(a.visible, logits, logits + value if how == "added" else value)
    # Where only empty rows suffer, the faults of empty rows say it better.
    leaks = (filled > filled.max(axis=-1, keepdims=True) - 15) & ~a.visible & ~empty_rows(a)
    return filled if leaks.any() else a.logits


def _surfacing(a: Attention, which: str) -> Array:
    """The keys that an empty row falls back on. Where two rules hide keys, their fills compete."""
    unmasked = a.mask > -np.inf
    least = {"all": True, "in reach": a.reach, "unmasked": unmasked, "once": a.reach | unmasked}
    return np.asarray(empty_rows(a) & (least | {"valid": _valid(a)})[which])


def _as_length(a: Attention, _: None) -> Array:
    count = (a.mask > -np.inf).sum(axis=-1, keepdims=True)
    return np.where(keys(a) < count, 0.0, -np.inf)


def _first_row(a: Attention, _: None) -> Array:
    return Attention(a.problem, np.arange(1), a.inputs).mask


def _transposed(a: Attention, _: None) -> Array:
    swapped = Attention(a.problem, None, a.inputs).mask.mT
    return swapped[:, :, a.rows] if swapped.shape[2] > 1 else swapped


def _masked_late(a: Attention, _: None) -> None:
    visible, a.visible = a.visible, np.ones_like(a.visible)
    a.weights = a.weights * visible


def _peak_before_mask(a: Attention, _: None) -> None:
    a.peak = a.capped.max(axis=-1, keepdims=True)
    a.terms = a.terms.astype(np.float32).astype(np.float64)


def _hidden_first_tile(a: Attention, tile: int) -> Array:
    blind = ~a.visible[..., :tile].any(axis=-1, keepdims=True) & ~empty_rows(a)
    return np.where(blind, np.nan, a.weights)


def _window(a: Attention, left: int | None, right: int | None) -> Array:
    distance = keys(a) - a.positions
    low, high = -np.inf if left is None else -left, np.inf if right is None else right
    reach: Array = (distance >= low) & (distance <= (0 if a.form.causal else high))
    return reach & _valid(a)


def _window_resized(a: Attention, by: int) -> Array:
    return _window(a, *(None if side is None else side + by for side in a.form.window or ()))


# fmt: off
FAULTS = (
    Fault("empty-rows-mean", "5.1",
          "empty rows return the mean of V: the mask is filled with a finite value",
          "set the output of rows with no visible key to zero",
          assign(logits=lambda a, which: np.where(_surfacing(a, which), 0.0, a.logits)), hides,
          _LEAST_HIDDEN),
    Fault("empty-rows-nan", "5.1",
          "empty rows return NaN: a softmax over nothing but -inf is not guarded",
          "set the weights of rows with no visible key to zero",
          assign(weights=lambda a, _: np.where(empty_rows(a), np.nan, a.weights)), hides),
    Fault("empty-rows-unmasked", "5.1",
          "empty rows attend to the hidden keys: a finite fill is added to the whole row and "
          "cancels", "set the output of rows with no visible key to zero",
          assign(visible=lambda a, which: a.visible | _surfacing(a, which)), hides, _LEAST_HIDDEN),
    Fault("finite-fill", "3.6",
          "hidden keys win when scores are far apart: the mask is a finite value such as -10000",
          "hide keys with -inf, and guard empty rows", assign(logits=_filled), hides,
          tuple((how, fill) for fill in (-1e4, -1e3, -100.0) for how in ("added", "replacing"))),

    Fault("causal-ignored", "4.1", "queries see the future: the causal mask is not applied",
          "hide key j from query i wherever j > i",
          assign(reach=lambda a, _: a.reach | (keys(a) > a.positions) & _valid(a)), _causal),
    Fault("causal-sees-next", "4.1",
          "each query sees one future token: the causal diagonal is off by one",
          "show key j only where j <= i",
          assign(reach=lambda a, _: _under_diagonal(a, a.positions + 1)), _causal),
    Fault("causal-hides-self", "4.1",
          "a query cannot see its own token: the causal mask hides the diagonal",
          "show key j where j <= i, not j < i",
          assign(reach=lambda a, _: _under_diagonal(a, a.positions - 1)), _causal),
    Fault("causal-flipped", "4.1",
          "queries see the future and not the past: the causal mask is the wrong triangle",
          "show key j only where j <= i",
          assign(reach=lambda a, _: keys(a) >= a.positions), _causal),
    Fault("causal-bottom-right", "4.2",
          "the causal diagonal is aligned bottom-right when queries and keys differ in number",
          "offset the diagonal by the cache alone; without one it is top-left",
          assign(positions=lambda a, _: a.positions + a.sizes.keys - a.sizes.queries),
          lambda a: a.form.causal and a.sizes.keys != a.sizes.queries and not a.form.ends_aligned),
    Fault("causal-top-left", "4.2",
          "the diagonal or window starts at the first key, where it should end at the last",
          "add the number of keys less the number of queries to each query's position",
          assign(positions=lambda a, _: a.rows.reshape(1, 1, -1, 1)),
          lambda a: a.form.ends_aligned and (a.form.causal or a.form.window)),
    Fault("cache-offset-ignored", "4.2",
          "the diagonal or window ignores the cache: it is aligned top-left",
          "add the cached length to each query's position",
          assign(positions=lambda a, _: a.rows.reshape(1, 1, -1, 1)),
          lambda a: a.form.cache and (a.form.causal or a.form.window)),
    Fault("causal-of-first-query", "4.5",
          "every query gets the first one's causal mask, which is built with the mask's one row",
          "expand the mask over the queries before passing it",
          assign(positions=lambda a, _: a.positions - a.rows[:, None]),
          lambda a: a.form.causal and a.form.mask),
    Fault("causal-whole-tiles", "4.1",
          "queries see the future within their own tile: the diagonal tile is not masked",
          "apply the causal mask inside tiles that the diagonal crosses",
          assign(reach=lambda a, t: _under_diagonal(a, a.positions // t * t + t - 1)), _causal,
          TILES),
    Fault("causal-tile-edge-leak", "4.1",
          "the causal mask leaks one future token, only at a tile edge",
          "check the diagonal where it passes from one tile to the next",
          assign(reach=lambda a, s: _under_diagonal(
              a, a.positions + ((a.positions + s[1]) % s[0] == 0) * (a.positions > 0))),
          lambda a: a.form.causal and a.sizes.total > 16,
          tuple((tile, side) for side in (1, 0) for tile in TILES)),

    Fault("mask-ignored", "3.1", "the mask is ignored", "apply the mask before the softmax",
          assign(mask=lambda a, _: np.zeros_like(a.mask)), _masked),
    Fault("mask-inverted", "3.1", "the mask's polarity is inverted: True is read as hide",
          "attend where a bool mask is True",
          assign(mask=lambda a, _: np.where(a.mask == 0, -np.inf, 0.0)),
          lambda a: a.form.mask == "bool"),
    Fault("bool-mask-added", "3.1", "a bool mask is added to the scores as 0 and 1",
          "turn False into -inf and True into 0",
          assign(mask=lambda a, _: 1.0 * (a.mask == 0)), lambda a: a.form.mask == "bool"),
    Fault("bias-dropped", "3.2", "an additive mask is read as bool: its finite values are lost",
          "add a float mask to the scores as it is",
          assign(mask=lambda a, hide: np.where(
              a.mask < hide if hide else a.mask != 0, -np.inf, 0.0)),
          _additive, (-1e300, -9999.0, -1e-30, 0)),
    Fault("mask-last-axis-padded", "3.4",
          "a mask whose last axis is 1 is padded as hidden instead of broadcast",
          "expand the mask over the keys before passing it",
          assign(mask=lambda a, _: np.where(keys(a) < 1, a.mask, -np.inf)),
          lambda a: a.form.mask and a.problem.tensors["mask"].shape[-1] == 1),
    Fault("mask-as-length", "3.6",
          "the mask is reduced to a length, so left padding and holes are wrong",
          "apply the mask key by key", assign(mask=_as_length), _masked),
    Fault("mask-of-first-item", "3.3", "the first batch item's mask is used for all",
          "index the mask by batch item", assign(mask=lambda a, _: a.mask[:1]), _masked),
    Fault("mask-of-first-head", "3.3", "the first head's mask or bias is used for all",
          "index the mask by head", assign(mask=lambda a, _: a.mask[:, :1]), _masked),
    Fault("mask-of-first-query", "3.3", "the first query's mask is used for all",
          "index the mask by query", assign(mask=_first_row), _masked),
    Fault("mask-transposed", "3.3", "the mask is transposed: it hides queries instead of keys",
          "read the mask's last axis as the keys", assign(mask=_transposed),
          lambda a: a.form.mask and a.sizes.queries == a.sizes.total),
    Fault("mask-batch-for-heads", "3.3", "the mask's batch and head axes are confused",
          "broadcast the mask from the right: three axes are heads, queries and keys",
          assign(mask=lambda a, _: a.mask.swapaxes(0, 1)),
          lambda a: a.form.mask and a.sizes.batch == a.sizes.heads),
    Fault("mask-zeroes-scores", "3.6", "hidden keys get a score of 0 instead of -inf",
          "add -inf to hidden scores; do not multiply them by the mask",
          assign(logits=lambda a, _: np.where(a.visible, a.capped + a.bias, 0.0)), hides),
    Fault("mask-after-softmax", "3.6",
          "the mask is applied after the softmax, so rows do not sum to one",
          "apply the mask before the softmax", _masked_late, hides),
    Fault("peak-before-mask", "9.4",
          "the row maximum is taken before the mask or bias, so the visible keys under- or "
          "overflow", "take the maximum of the masked scores", _peak_before_mask, hides),
    Fault("mask-tile-edge-leak", "3.6", "hidden keys leak, only at tile edges",
          "apply the mask to the first and last key of every tile",
          assign(mask=lambda a, s: np.where(
              ((keys(a) + s[1]) % s[0] == 0) & (keys(a) > 0), a.bias, a.mask)),
          lambda a: a.form.mask and a.sizes.total > 16,
          tuple((tile, side) for side in (1, 0) for tile in TILES)),
    Fault("hidden-tile-nan", "9.3",
          "NaN where the first tile of a row is wholly hidden: -inf is subtracted from -inf",
          "use 0 as the running maximum while it is still -inf",
          assign(weights=_hidden_first_tile), lambda a: hides(a) and longer_than(16)(a), TILES),
    Fault("lowest-finite-as-hidden", "3.7",
          "a row of the lowest finite number is treated as empty, though it is a bias",
          "hide only -inf, and do not scale the mask so that it overflows",
          assign(visible=lambda a, _: a.visible & (a.bias > a.problem.precision.lowest)),
          _additive),

    Fault("window-ignored", "4.3", "the sliding window is ignored",
          "pass the window as an explicit mask",
          assign(reach=lambda a, _: _window(a, None, None)), lambda a: a.form.window),
    Fault("window-off-by-one", "4.3", "the sliding window is one key too wide or too narrow",
          "a left size of n shows n earlier keys and the query's own",
          assign(reach=_window_resized), lambda a: a.form.window, (-1, 1)),
    Fault("valid-lengths-ignored", "7.2", "a static cache's stale slots are attended to",
          "pass the valid lengths as an explicit mask",
          assign(reach=lambda a, _: keys(a) <= (a.rows[:, None] if a.form.causal else np.inf)),
          lambda a: a.form.cache == "static"),
)
