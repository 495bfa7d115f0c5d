"""The GPU attention kernel of JAX's Pallas, interpreted on the CPU. Each shape is compiled anew.

pip install jax
attncheck kernel pallas_mha.py:attention --dtype float32
"""

import jax.numpy as jnp
import numpy as np
import torch
from jax.experimental.pallas.ops.gpu.attention import mha

BLOCK = 128


def attention(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    if attn_mask is not None or enable_gqa or q.shape[3] != v.shape[3]:
        raise NotImplementedError("masks, grouped heads, or V of another size")
    if any(x.shape[2] > BLOCK and x.shape[2] % BLOCK for x in (q, k)):
        raise NotImplementedError("a length that ends inside a block")
    dtype = str(q.dtype).removeprefix("torch.")
    by_token = [jnp.asarray(x.transpose(1, 2).float().numpy(), dtype) for x in (q, k, v)]
    scale = q.shape[3] ** -0.5 if scale is None else scale
    out = mha(*by_token, None, sm_scale=scale, causal=is_causal, interpret=True)
    return torch.from_numpy(np.array(out, np.float32)).transpose(1, 2).to(q.dtype)
