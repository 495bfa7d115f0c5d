"""Faults in which tensors meet: heads, positions, caches, tiles and the backward pass."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ..backward import Gradients
from ..forward import Attention
from .fault import TILES, Fault, assign, empty_rows, hides, keys, longer_than


def _grouped(a: Attention) -> bool:
    return a.sizes.heads > a.sizes.kv_heads


def _edit_inputs(names: str, edit: Any) -> Any:
    def change(a: Attention, _: None) -> None:
        a.inputs = a.inputs | {name: edit(a.inputs[name]) for name in names.split()}

    return change


def _other_pairing(a: Attention, _: None) -> None:
    a.form = replace(a.form, rope="half" if a.form.rope == "interleaved" else "interleaved")


def _no_rotation(a: Attention, _: None) -> None:
    a.form = replace(a.form, rope="")


def _restart_positions(a: Attention, _: None) -> None:
    a.inputs = a.inputs | {n: np.roll(a.inputs[n], a.sizes.past, axis=0) for n in ("cos", "sin")}


def _without(a: Attention, dropped: Array) -> Array:
    visible: Array = a.visible & ~dropped
    return visible


def _likeliest_key(a: Attention, got: Array) -> Iterator[int]:
    """The key whose loss best explains the output: it moves a row by p/(1-p) * (out - v)."""
    if a.form.block:
        return
    out, residual = a.context, got - a.context
    step = np.minimum(a.weights / (1 - a.weights + 1e-9), 1e3)
    along = (residual * out).sum(axis=-1, keepdims=True) - residual @ a.v.mT
    distance = (out**2).sum(-1, keepdims=True) - 2 * out @ a.v.mT + (a.v**2).sum(-1)[:, :, None]
    yield int((2 * step * along - step**2 * distance).sum(axis=(0, 1, 2)).argmax())


def _filler_counted(a: Attention, tile: int) -> Array:
    total: Array = a.total + -a.sizes.total % tile * np.exp(-a.peak) * ~empty_rows(a)
    return total


def _not_rescaled(a: Attention, setting: tuple[int, str]) -> None:
    """Each tile's terms stay relative to the maximum as it stood at that tile."""
    tile, what = setting
    running = np.maximum.accumulate(a.logits, axis=-1)
    at_tile_end = running[..., np.minimum(keys(a) // tile * tile + tile, a.sizes.total) - 1]
    stale = np.nan_to_num(np.exp(a.logits - at_tile_end))
    if what != "output":
        a.total = np.maximum(stale.sum(axis=-1, keepdims=True), 1.0)
    a.weights = (a.terms if what == "sum" else stale) / a.total


def _merged_wrongly(a: Attention, setting: tuple[int, float]) -> Array:
    """Each split is right by itself. Its share is exp(power * its log-sum-exp)."""
    length, power = setting
    if length < 0:  # It is then the number of splits.
        length = -(a.sizes.total // length)
    starts = np.arange(0, a.sizes.total, length)
    lse = np.logaddexp.reduceat(a.logits, starts, axis=-1)
    shares = np.nan_to_num(np.exp(power * (lse - lse.max(axis=-1, keepdims=True))))
    shares /= np.maximum(shares.sum(axis=-1, keepdims=True), 1)
    split = keys(a) // length
    return np.asarray(np.nan_to_num(np.exp(a.logits - lse[..., split])) * shares[..., split])


def _unmasked_weights(g: Gradients, _: None) -> Array:
    a = g.forward
    return np.asarray(np.exp(a.capped + a.bias - a.peak) / a.total)


def _unscaled(g: Gradients, names: str) -> None:
    for name in names.split():
        setattr(g, name, getattr(g, name) / g.scale)


def _one_of_group(g: Gradients, member: int) -> None:
    group = g.forward.sizes.heads // g.forward.sizes.kv_heads
    g.dk = (g.scale * g.dscores.mT @ g.forward.q)[:, member % group :: group]
    g.dv = (g.weights.mT @ g.grad_out)[:, member % group :: group]


def _grad(a: Attention) -> bool:
    return a.form.grad and not a.form.bias_grad


# fmt: off
FAULTS = (
    Fault("kv-heads-tiled", "2.2",
          "grouped query heads get the wrong KV head: K and V are tiled instead of repeated",
          "query head h uses KV head h // group, as with repeat_interleave",
          assign(shared=lambda a, _: lambda x: x[:, np.arange(a.sizes.heads) % x.shape[1]]),
          _grouped),
    Fault("kv-of-first-head", "2.2", "every head uses the first head's K and V",
          "index K and V by head", assign(k=lambda a, _: a.k[:, :1], v=lambda a, _: a.v[:, :1]),
          lambda a: a.sizes.kv_heads > 1 and not a.form.grad),
    Fault("kv-of-first-item", "2.1", "every batch item uses the first item's K and V",
          "index K and V by batch item", assign(k=lambda a, _: a.k[:1], v=lambda a, _: a.v[:1]),
          lambda a: a.sizes.batch > 1 and not a.form.grad),
    Fault("strides-ignored", "1.6", "packed inputs are read as if they were laid out head by head",
          "honour the strides, or transpose after splitting the heads",
          _edit_inputs("q k v", lambda x: x.swapaxes(1, 2).reshape(x.shape)),
          lambda a: a.form.packed),
    Fault("projection-bias-dropped", "2.3", "the projections' biases are dropped",
          "add each projection's bias", _edit_inputs("bq bk bv bo", np.zeros_like),
          lambda a: a.form.block),
    Fault("projection-transposed", "2.3", "the projections' weights are transposed",
          "weights are (outputs, inputs)", _edit_inputs("wq wk wv wo", np.transpose),
          lambda a: a.form.block),

    Fault("rope-missing", "6.2", "rotary positions are not applied", "rotate Q and K",
          _no_rotation, lambda a: a.form.rope),
    Fault("rope-other-layout", "6.2", "rotary pairs are in the other layout, halves or interleaved",
          "pair the features as the model was trained", _other_pairing, lambda a: a.form.rope),
    Fault("rope-reversed", "6.2", "rotary positions turn the wrong way", "check the sign of sin",
          _edit_inputs("sin", np.negative), lambda a: a.form.rope),
    Fault("rope-offset-ignored", "6.2", "rotary positions restart at 0 after the cache",
          "add the cached length to the positions", _restart_positions,
          lambda a: a.form.rope and a.sizes.past),
    Fault("past-after-new", "7.1", "new keys are joined before the past instead of after it",
          "concatenate past, then new",
          assign(after=lambda a, _: lambda past, new: np.concatenate([new, a.inputs[past]], 2)),
          lambda a: a.sizes.past),

    Fault("last-key-dropped", "9.3", "the last key is dropped", "check the end of the key loop",
          assign(visible=lambda a, _: _without(a, keys(a) == a.sizes.total - 1)), longer_than(1)),
    Fault("keys-cut-off", "9.3", "keys past a maximum length are dropped",
          "loop over all keys, or refuse longer rows",
          assign(visible=lambda a, most: _without(a, keys(a) >= most)), longer_than(128),
          (4096, 128, 256, 512, 1024, 2048, 8192)),
    Fault("partial-tile-dropped", "9.3", "keys in the last, partial tile are dropped",
          "round the number of tiles up, and mask the rest of the last one",
          assign(visible=lambda a, t: _without(a, keys(a) >= max(t, a.sizes.total // t * t))),
          longer_than(16), TILES),
    Fault("tile-filler-counted", "9.3",
          "the zeros that fill the last tile of keys are counted in the softmax",
          "hide the keys past the end with -inf", assign(total=_filler_counted),
          settings=(*TILES, 8)),
    Fault("tile-edge-key-dropped", "9.3", "one key is dropped at each tile edge",
          "check the bounds of the loop within a tile",
          assign(visible=lambda a, s: _without(a, ((keys(a) + s[1]) % s[0] == 0) & (keys(a) > 0))),
          longer_than(15), tuple((tile, side) for side in (1, 0) for tile in TILES)),
    Fault("tiles-not-rescaled", "9.3",
          "earlier tiles are not rescaled when the online softmax finds a new maximum",
          "multiply both the running sum and the output by exp(old maximum - new maximum)",
          _not_rescaled, longer_than(16),
          tuple((tile, what) for what in ("output", "sum", "both") for tile in TILES)),
    Fault("splits-merged-wrongly", "9.3",
          "splits of the keys are merged with the wrong shares: a log-sum-exp is read in the "
          "wrong base, or ignored",
          "weigh each split by exp of its natural log-sum-exp, less the largest",
          assign(weights=_merged_wrongly), longer_than(3),
          tuple((length, power) for power in (1 / math.log(2), math.log(2), 0)
                for length in (64, 128, 256, 512, 32, -2, -4))),
    Fault("query-tile-unwritten", "9.3", "the last, partial tile of queries is left at zero",
          "round the number of query tiles up",
          assign(context=lambda a, t: a.context
                 * (a.rows < max(t, a.sizes.queries // t * t))[:, None]),
          lambda a: a.sizes.queries > 16, TILES),
    Fault("one-key-dropped", "9.3", "one key of the row is dropped",
          "check the loop bounds and the split of the keys at that index",
          assign(visible=lambda a, key: _without(a, keys(a) == key)), longer_than(2), (3000,),
          _likeliest_key),

    Fault("backward-unscaled", "8.2", "the scale is missing from dQ or dK",
          "multiply both dQ and dK by the scale", _unscaled, _grad, ("dq dk", "dq", "dk"),
          backward=True),
    Fault("backward-no-row-term", "8.2", "backward leaves out the softmax's row term",
          "dS = P * (dP - rowsum(dO * O))", assign(row_term=lambda g, _: 0.0), _grad,
          backward=True),
    Fault("backward-unmasked", "8.2", "backward recomputes the weights without the mask",
          "apply the same mask in backward as in forward", assign(weights=_unmasked_weights),
          lambda a: a.form.grad and hides(a), backward=True),
    Fault("backward-empty-rows-nan", "8.2",
          "empty rows give NaN gradients: only the forward pass is guarded",
          "guard before the softmax, so that no NaN is computed at all",
          assign(dscores=lambda g, _: np.where(empty_rows(g.forward), np.nan, g.dscores)),
          lambda a: a.form.grad and hides(a), backward=True),
    Fault("backward-group-not-summed", "8.2", "dK and dV come from one query head of each group",
          "sum dK and dV over the query heads that share them", _one_of_group,
          lambda a: _grad(a) and _grouped(a), (0, -1), backward=True),
    Fault("backward-no-bias-gradient", "8.3", "the bias gets no gradient",
          "return dS for the bias, also when Q, K and V need no gradient",
          assign(dmask=lambda g, _: 0 * g.dmask), lambda a: a.form.bias_grad, backward=True),
)
