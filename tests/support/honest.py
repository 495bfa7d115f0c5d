"""Correct kernels that round differently. They share no code with the reference."""

import math
from functools import partial

import tensor_cores
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

LOG2E = math.log2(math.e)


def prepare(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    """K and V for every query head, one float32 bias, and the scale."""
    if enable_gqa:
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    bias = torch.zeros(q.shape[2], k.shape[2])
    if is_causal:
        bias = bias.masked_fill(torch.ones_like(bias, dtype=torch.bool).triu(1), -math.inf)
    if attn_mask is not None:
        as_bool = attn_mask.dtype == torch.bool
        bias = bias + (torch.where(attn_mask, 0.0, -math.inf) if as_bool else attn_mask.float())
    return k, v, bias, q.shape[3] ** -0.5 if scale is None else scale


def guarded(logits, softmax):
    empty = (logits == -math.inf).all(-1, keepdim=True)
    return softmax(logits.masked_fill(empty, 0)).masked_fill(empty, 0)


def wide(q, k, v, **options):
    k, v, bias, scale = prepare(q, k, v, **options)
    logits = q.float() @ k.float().mT * scale + bias
    return (guarded(logits, partial(torch.softmax, dim=-1)) @ v.float()).to(q.dtype)


def stepwise_softmax(x):
    terms = (x - x.amax(-1, keepdim=True)).exp()
    return terms * (1 / terms.sum(-1, keepdim=True))


def narrow(q, k, v, softmax=stepwise_softmax, **options):
    """Every intermediate in the dtype, with the root of the scale on both sides, as ONNX has it."""
    k, v, bias, scale = prepare(q, k, v, **options)
    if options.get("scale") is None:
        factor = 1 / torch.tensor(q.shape[3], dtype=q.dtype).sqrt()
    else:
        factor = torch.tensor(abs(scale), dtype=q.dtype)
    root = factor.sqrt()
    logits = (q * root) @ (k * (root if scale >= 0 else -root)).mT + bias.to(q.dtype)
    return guarded(logits, softmax) @ v


def narrow_scaled_query(q, k, v, **options):
    k, v, bias, scale = prepare(q, k, v, **options)
    logits = (q * scale) @ k.mT + bias.to(q.dtype)
    return guarded(logits, lambda x: x.log_softmax(-1).exp()) @ v


def flash(q, k, v, tile=64, backwards=False, splits=1, base2=False, **options):
    """Online softmax: float32 statistics, weights rounded to the dtype before they meet V."""
    k, v, bias, scale = prepare(q, k, v, **options)
    count = k.shape[2]
    tile = max(tile, tile * (count // (48 * tile)))  # Keeps the longest rows quick.
    starts = list(range(0, count, tile))[:: -1 if backwards else 1]
    exp = (lambda x: torch.exp2(x * LOG2E)) if base2 else torch.exp
    scaled = (q * scale).float() if base2 else q.float() * scale

    def merge(state, peak, total, mixed):
        new = torch.maximum(state[0], peak)
        safe = new.masked_fill(new == -math.inf, 0)
        old, fresh = exp(state[0] - safe), exp(peak - safe)
        return new, state[1] * old + total * fresh, state[2] * old + mixed * fresh

    nothing = (torch.tensor(-math.inf), 0, 0)
    result = nothing
    for split in range(min(splits, len(starts))):
        state = nothing
        for start in starts[split::splits]:
            keys = slice(start, start + tile)
            logits = scaled @ k[:, :, keys].float().mT + bias[..., keys]
            peak = torch.maximum(logits.amax(-1, keepdim=True), state[0]).detach()
            terms = exp(logits - peak.masked_fill(peak == -math.inf, 0))
            mixed = terms.to(q.dtype).float() @ v[:, :, keys].float()
            state = merge(state, peak, terms.sum(-1, keepdim=True), mixed)
        result = merge(result, *state)
    return (result[2] / result[1].masked_fill(result[1] == 0, 1)).to(q.dtype)


def truncating(q, k, v, depth, tile, **options):
    """`depth` products are summed between two truncations: 8 or 16 today, and 4 on Volta."""
    return tensor_cores.attend(q, *prepare(q, k, v, **options), depth, tile)


def pytorch(backend):
    def kernel(q, k, v, attn_mask=None, **options):
        if attn_mask is not None:
            attn_mask = attn_mask[(None,) * (4 - attn_mask.ndim)]
        with sdpa_kernel([backend, SDPBackend.MATH], set_priority=True):
            return F.scaled_dot_product_attention(q, k, v, attn_mask, **options)

    return kernel


KERNELS = {
    "wide": wide,
    "narrow": narrow,
    "narrow-fused-softmax": partial(narrow, softmax=partial(torch.softmax, dim=-1)),
    "narrow-scaled-query": narrow_scaled_query,
    "flash-16": partial(flash, tile=16),
    "flash-64-base2": partial(flash, base2=True),
    "flash-128-backwards": partial(flash, tile=128, backwards=True),
    "flash-32-split-keys": partial(flash, tile=32, splits=4),
    "tensor-cores-tiled": partial(truncating, depth=8, tile=64),
    "tensor-cores-shallow": partial(truncating, depth=4, tile=2**20),
    "torch-math": pytorch(SDPBackend.MATH),
    "torch-flash": pytorch(SDPBackend.FLASH_ATTENTION),
}
