"""MLX's fast.scaled_dot_product_attention.

pip install mlx mlx-cpu
attncheck kernel mlx_cpu.py:attention
"""

import mlx.core as mx
import numpy as np
import torch


def array(tensor):
    dtype = getattr(mx, str(tensor.dtype).removeprefix("torch.").replace("bool", "bool_"))
    return mx.array(tensor.float().contiguous().numpy()).astype(dtype)


def attention(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False, sinks=None):
    if attn_mask is not None and attn_mask.dtype not in (torch.bool, q.dtype):
        raise NotImplementedError("an additive mask has the dtype of Q")
    mask = None if attn_mask is None else array(attn_mask)
    if is_causal:  # MLX's own "causal" ends at the last key, and PyTorch's starts at the first.
        queries, keys = q.shape[2], k.shape[2]
        mask = "causal" if queries == keys else mx.tri(queries, keys, 0, dtype=mx.bool_)
    scale = q.shape[3] ** -0.5 if scale is None else scale
    out = mx.fast.scaled_dot_product_attention(
        array(q),
        array(k),
        array(v),
        scale=scale,
        mask=mask,
        sinks=None if sinks is None else array(sinks),
    )
    return torch.from_numpy(np.array(out.astype(mx.float32))).to(q.dtype)
