"""ggml's flash_attn_ext on the CPU, called as llama.cpp calls it.

export GGML_LIBRARIES=/folder/of/libggml-base.so
attncheck kernel ggml_cpu.py:attention --dtype float32 --dtype float16
"""

import ctypes
import math
import os
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p

import torch

TYPES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 30}
PRECISION_FLOAT32 = 10


class Settings(ctypes.Structure):
    _fields_ = (("bytes", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


def function(library, name, *arguments):
    path = f"{os.environ['GGML_LIBRARIES']}/libggml-{library}.so"
    found = getattr(ctypes.CDLL(path), f"ggml_{name}")
    found.argtypes, found.restype = arguments, c_void_p
    return found


init = function("base", "init", Settings)
free = function("base", "free", c_void_p)
new_tensor = function("base", "new_tensor_4d", c_void_p, c_int, *[c_int64] * 4)
data_of = function("base", "get_data", c_void_p)
flash = function("base", "flash_attn_ext", *[c_void_p] * 5, *[c_float] * 3)
set_precision = function("base", "flash_attn_ext_set_prec", c_void_p, c_int)
add_sinks = function("base", "flash_attn_ext_add_sinks", c_void_p, c_void_p)
new_graph = function("base", "new_graph", c_void_p)
add_to_graph = function("base", "build_forward_expand", c_void_p, c_void_p)
compute = function("cpu", "graph_compute_with_ctx", c_void_p, c_void_p, c_int)


def copied(context, tensor):
    tensor = tensor.contiguous()
    copy = new_tensor(context, TYPES[tensor.dtype], *reversed(tensor.shape))
    ctypes.memmove(data_of(copy), tensor.data_ptr(), tensor.nbytes)
    return copy


def attention(
    q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False, softcap=0, sinks=None
):
    (batch, heads, queries, size), keys = q.shape, k.shape[2]
    if is_causal:
        attn_mask = torch.ones(queries, keys, dtype=torch.bool).tril()
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0, -math.inf).half()
        if attn_mask.dtype != torch.float16:
            raise NotImplementedError("a mask is float16")
        attn_mask = attn_mask.expand(batch, heads, queries, keys)
    out = torch.empty(batch, queries, heads, v.shape[3])
    operands = (q.float(), k, v, attn_mask)
    room = sum(x.numel() * 4 for x in (*operands, out) if x is not None)
    context = init(Settings(room + 2**24, None, False))
    try:
        given = [None if x is None else copied(context, x) for x in operands]
        node = flash(context, *given, size**-0.5 if scale is None else scale, 0, softcap)
        set_precision(node, PRECISION_FLOAT32)
        if sinks is not None:
            add_sinks(node, copied(context, sinks.float().reshape(1, 1, 1, -1)))
        graph = new_graph(context)
        add_to_graph(graph, node)
        compute(context, graph, 1)
        ctypes.memmove(out.data_ptr(), data_of(node), out.nbytes)
    finally:
        free(context)
    return out.transpose(1, 2).to(q.dtype)
