"""Two more of PyTorch's own implementations. They need nothing else.

attncheck kernel torch_operators.py:cpu_flash torch_operators.py:flex
"""

import math

import torch
from torch.nn.attention.flex_attention import flex_attention


def cpu_flash(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    """The operator itself, without the checks that scaled_dot_product_attention makes first."""
    if q.shape[3] != v.shape[3]:
        raise NotImplementedError("V of another size")
    if attn_mask is not None:
        attn_mask = attn_mask[(None,) * (4 - attn_mask.ndim)]
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0, -math.inf).to(q.dtype)
    operator = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return operator(q, k, v, is_causal=is_causal, attn_mask=attn_mask, scale=scale)[0]


def flex(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    """Not compiled."""
    if is_causal:
        attn_mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril()
    bias = torch.zeros(()) if attn_mask is None else attn_mask
    if bias.dtype == torch.bool:
        bias = torch.where(bias, 0, -math.inf)
    bias = bias.expand(*q.shape[:3], k.shape[2])

    def with_bias(score, item, head, query, key):
        return score + bias[item, head, query, key]

    return flex_attention(q, k, v, with_bias, scale=scale, enable_gqa=enable_gqa)
