"""Kernels with the mistakes that people make, written without the catalogue's code."""

import math

import torch
import torch.nn.functional as F
from honest import guarded, prepare, wide

CAUSES = {}


def has(*causes):
    def register(kernel):
        CAUSES[kernel] = causes
        return kernel

    return register


def soft(logits):
    return guarded(logits, lambda x: x.softmax(-1))


def tiled(q, k, v, tile=32, rescale=True, start=-math.inf, guard=True, carry=None, **options):
    k, v, bias, scale = prepare(q, k, v, **options)
    peak, total, mixed = torch.tensor(start), 0, 0
    for first in range(0, k.shape[2], tile):
        keys = slice(first, first + tile)
        logits = q.float() @ k[:, :, keys].float().mT * scale
        logits = logits + bias.expand(*bias.shape[:-1], k.shape[2])[..., keys]
        new = torch.maximum(peak, logits.amax(-1, keepdim=True))
        safe = new.masked_fill(new == -math.inf, 0) if guard else new
        terms, shrink = (logits - safe).exp(), (peak - safe).exp()
        total = total * shrink + terms.sum(-1, keepdim=True)
        mixed = mixed * (shrink if rescale else 1) + terms @ v[:, :, keys].float()
        peak, mixed = new, mixed.to(carry).float() if carry else mixed
    out = mixed / total.masked_fill(total == 0, 1)
    return out.masked_fill(peak == -math.inf, 0).to(q.dtype)


@has("empty-rows-nan")
def tutorial(q, k, v, **options):
    k, v, bias, scale = prepare(q, k, v, **options)
    return ((q.float() @ k.float().mT * scale + bias).softmax(-1) @ v.float()).to(q.dtype)


@has("empty-rows-mean", "finite-fill")
def minus_a_billion(q, k, v, **options):
    k, v, bias, scale = prepare(q, k, v, **options)
    logits = (q.float() @ k.float().mT * scale + bias).masked_fill(bias == -math.inf, -1e9)
    return (logits.softmax(-1) @ v.float()).to(q.dtype)


@has("finite-fill")
def minus_ten_thousand(q, k, v, **options):
    k, v, bias, scale = prepare(q, k, v, **options)
    hidden = bias == -math.inf
    weights = (q.float() @ k.float().mT * scale + bias.masked_fill(hidden, -1e4)).softmax(-1)
    return (weights.masked_fill(hidden.all(-1, keepdim=True), 0) @ v.float()).to(q.dtype)


@has("causal-bottom-right")
def as_flash_attention_2(q, k, v, is_causal=False, **options):
    if is_causal:
        queries, keys = q.shape[2], k.shape[2]
        options["attn_mask"] = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    return wide(q, k, v, **options)


@has("causal-sees-next")
def peeks(q, k, v, is_causal=False, **options):
    if is_causal:
        options["attn_mask"] = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(1)
    return wide(q, k, v, **options)


@has("kv-heads-tiled")
def repeats_whole(q, k, v, enable_gqa=False, **options):
    group = q.shape[1] // k.shape[1]
    return wide(q, k.repeat(1, group, 1, 1), v.repeat(1, group, 1, 1), **options)


@has("scale-off")
def two_percent(q, k, v, scale=None, **options):
    return wide(q, k, v, scale=0.98 * (q.shape[3] ** -0.5 if scale is None else scale), **options)


@has("custom-scale-ignored")
def zero_means_default(q, k, v, scale=None, **options):
    return wide(q, k, v, scale=scale or None, **options)


@has("bias-dropped")
def only_bool(q, k, v, attn_mask=None, **options):
    if attn_mask is not None and attn_mask.is_floating_point():
        attn_mask = attn_mask > -1e4
    return wide(q, k, v, attn_mask=attn_mask, **options)


@has("tiles-not-rescaled")
def forgets_to_rescale(q, k, v, **options):
    return tiled(q, k, v, rescale=False, **options)


@has("peak-starts-finite")
def maximum_from_zero(q, k, v, **options):
    return tiled(q, k, v, start=0.0, **options)


@has("hidden-tile-nan")
def unguarded_tiles(q, k, v, **options):
    return tiled(q, k, v, guard=False, **options)


@has("output-accumulated-in-half")
def half_accumulator(q, k, v, **options):
    half = torch.bfloat16 if q.dtype == torch.bfloat16 else torch.float16
    return tiled(q, k, v, carry=half, **options)


@has("tile-filler-counted")
def pads_keys_with_zeros(q, k, v, **options):
    k, v, bias, scale = prepare(q, k, v, **options)
    extra = -k.shape[2] % 16
    bias = bias.expand(*bias.shape[:-1], k.shape[2])
    k, v = (F.pad(x, (0, 0, 0, extra)).float() for x in (k, v))
    return (soft(q.float() @ k.mT * scale + F.pad(bias, (0, extra))) @ v).to(q.dtype)


@has("keys-cut-off")
def context_of_2048(q, k, v, **options):
    k, v, bias, scale = prepare(q, k, v, **options)
    logits = q.float() @ k.float().mT * scale + bias
    return (soft(logits[..., :2048]) @ v[:, :, :2048].float()).to(q.dtype)


@has("scores-clamped")
def clamps(q, k, v, **options):
    k, v, bias, scale = prepare(q, k, v, **options)
    scores = (q.float() @ k.float().mT * scale).clamp(-60, 60)
    return (soft(scores + bias) @ v.float()).to(q.dtype)


@has("epsilon-in-normaliser")
def adds_epsilon(q, k, v, **options):
    k, v, bias, scale = prepare(q, k, v, **options)
    logits = q.float() @ k.float().mT * scale + bias
    terms = (logits - logits.amax(-1, keepdim=True).nan_to_num(neginf=0)).exp()
    return (terms @ v.float() / (terms.sum(-1, keepdim=True) + 1e-4)).to(q.dtype)


@has("inputs-changed")
def scales_in_place(q, k, v, scale=None, **options):
    out = wide(q, k, v, scale=scale, **options)
    q *= 0.5
    return out


@has("inputs-narrowed", "computed-narrow", "output-narrowed")
def autocast(q, k, v, **options):
    return wide(*(x.bfloat16() for x in (q, k, v)), **options).to(q.dtype)


@has("wrong-dtype")
def returns_double(q, k, v, **options):
    return wide(q, k, v, **options).double()
