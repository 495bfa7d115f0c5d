"""Matrix products as tensor cores compute them, and correct attention that is built on those.

A few products at a time are summed exactly, and the running sum is then cut toward zero.
"""

import math

import torch

_BELOW_TF32, _BELOW_FLOAT32 = 2**13 - 1, 2**29 - 1


def as_tf32(x):
    return (x.float().contiguous().view(torch.int32) & ~_BELOW_TF32).view(torch.float32)


def _factors(a, b, dtype):
    """float32 takes three TF32 products, the small ones first. A half type takes one."""
    if dtype != torch.float32:
        return [(a.to(dtype).double(), b.to(dtype).double())]
    a_high, b_high = as_tf32(a), as_tf32(b)
    a_low, b_low = as_tf32(a - a_high), as_tf32(b - b_high)
    pairs = ((a_low, b_high), (a_high, b_low), (a_high, b_high))
    return [(left.double(), right.double()) for left, right in pairs]


def _accumulated(a, b, onto, dtype, depth):
    total, factors = onto.double(), _factors(a, b, dtype)
    for start in range(0, a.shape[-1], depth):
        for left, right in factors:
            total = total + left[..., start : start + depth] @ right[..., start : start + depth, :]
            total.view(torch.int64).bitwise_and_(~_BELOW_FLOAT32)
    return total.float()


class Product(torch.autograd.Function):
    """`onto + a @ b`. Its gradients are computed in the same way."""

    @staticmethod
    def forward(context, a, b, onto, dtype, depth):
        context.save_for_backward(a, b)
        context.hardware = dtype, depth
        return _accumulated(a, b, onto, dtype, depth)

    @staticmethod
    def backward(context, grad):
        (a, b), zero = context.saved_tensors, torch.zeros(())
        of_a = _accumulated(grad, b.mT, zero, *context.hardware)
        of_b = _accumulated(a.mT, grad, zero, *context.hardware)
        return of_a, of_b, grad if context.needs_input_grad[2] else None, None, None


def attend(q, k, v, bias, scale, depth, tile):
    """Online softmax. One accumulator takes every tile, and is rescaled in between."""
    dtype, zero = q.dtype, torch.zeros(())
    logits = Product.apply(q.float(), k.float().mT, zero, dtype, depth) * scale + bias
    peak, total, mixed = torch.tensor(-math.inf), zero, zero
    for start in range(0, k.shape[2], tile):
        part, values = logits[..., start : start + tile], v[:, :, start : start + tile].float()
        before, peak = peak, torch.maximum(peak, part.amax(-1, keepdim=True)).detach()
        safe = peak.masked_fill(peak == -math.inf, 0)
        terms, rescale = (part - safe).exp(), (before - safe).exp()
        total = total * rescale + terms.sum(-1, keepdim=True)
        mixed = Product.apply(terms, values, mixed * rescale, dtype, depth)
    return (mixed / total.masked_fill(total == 0, 1)).to(dtype)
