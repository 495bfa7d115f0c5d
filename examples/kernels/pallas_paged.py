"""The paged decode kernel of JAX's Pallas, interpreted on the CPU, as flash_attn_with_kvcache.

pip install jax
attncheck kernel pallas_paged.py:attention --dtype float32 -k paged
"""

import jax.numpy as jnp
import numpy as np
import torch
from jax.experimental.pallas.ops.gpu.paged_attention import paged_attention


def attention(
    q, k_cache, v_cache, cache_seqlens, block_table=None, softmax_scale=None, causal=False
):
    if block_table is None or q.shape[1] > 1 or q.shape[3] != v_cache.shape[3]:
        raise NotImplementedError("no pages, several queries, or V of another size")
    dtype = str(q.dtype).removeprefix("torch.")
    scale = q.shape[3] ** -0.5 if softmax_scale is None else softmax_scale
    by_head = (q[:, 0] * scale, k_cache.permute(2, 0, 1, 3), v_cache.permute(2, 0, 1, 3))
    out = paged_attention(
        *(jnp.asarray(x.float().numpy(), dtype) for x in by_head),
        block_table.numpy(),
        cache_seqlens.numpy(),
        pages_per_compute_block=1,
        k_splits=1,
        interpret=True,
    )
    return torch.from_numpy(np.array(out, np.float32))[:, None].to(q.dtype)
