"""More of PyTorch's own implementations. They need nothing else.

attncheck kernel torch_operators.py:cpu_flash torch_operators.py:flex torch_operators.py:jagged
"""

import math

import torch
from torch.nn.attention.flex_attention import flex_attention


def cpu_flash(
    q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False, return_lse=False
):
    """The operator itself, without the checks that scaled_dot_product_attention makes first."""
    if q.shape[3] != v.shape[3]:
        raise NotImplementedError("V of another size")
    if attn_mask is not None:
        attn_mask = attn_mask[(None,) * (4 - attn_mask.ndim)]
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0, -math.inf).to(q.dtype)
    operator = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    out, lse = operator(q, k, v, is_causal=is_causal, attn_mask=attn_mask, scale=scale)
    return (out, lse) if return_lse else out


def flex(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False, return_lse=False):
    """Not compiled."""
    if is_causal:
        attn_mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril()
    bias = torch.zeros(()) if attn_mask is None else attn_mask
    if bias.dtype == torch.bool:
        bias = torch.where(bias, 0, -math.inf)
    bias = bias.expand(*q.shape[:3], k.shape[2])

    def with_bias(score, item, head, query, key):
        return score + bias[item, head, query, key]

    return flex_attention(
        q, k, v, with_bias, scale=scale, enable_gqa=enable_gqa, return_lse=return_lse
    )


def jagged(
    q,
    k,
    v,
    cu_seqlens_q,
    cu_seqlens_k,
    max_seqlen_q,
    max_seqlen_k,
    softmax_scale=None,
    causal=False,
):
    """scaled_dot_product_attention on nested tensors, with flash_attn_varlen_func's signature."""
    if causal or q.shape[1:] != k.shape[1:] or q.shape[2] != v.shape[2]:
        raise NotImplementedError("causality, grouped heads, or V of another size")
    nested = (
        torch.nested.nested_tensor_from_jagged(x.contiguous(), ends.long()).transpose(1, 2)
        for x, ends in ((q, cu_seqlens_q), (k, cu_seqlens_k), (v, cu_seqlens_k))
    )
    out = torch.nn.functional.scaled_dot_product_attention(*nested, scale=softmax_scale)
    return out.transpose(1, 2).values()
