"""The PyTorch modules that are exported. Each takes the inputs of its Form, in order."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ..spec.case import block_parameters
from ..spec.dtypes import Array
from ..spec.problem import Form
from .route import Signature

Core = Callable[[Form, Tensor, Tensor, Tensor, Tensor | None], tuple[Tensor, ...]]
"""Attention proper: the output, then the weights if the form asks for them."""


def sdpa(form: Form, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> tuple[Tensor, ...]:
    grouped = bool(q.shape[1] != k.shape[1])
    attend = nn.functional.scaled_dot_product_attention
    return (attend(q, k, v, mask, is_causal=form.causal, scale=form.scale, enable_gqa=grouped),)


def by_hand(
    form: Form, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, sinks: Tensor | None = None
) -> tuple[Tensor, ...]:
    """As tutorials and most model code write it, with no guard for empty rows."""
    scores = torch.einsum("bhld,bhsd->bhls", q, k) if form.block else q @ k.transpose(-2, -1)
    scores = scores * (q.shape[-1] ** -0.5 if form.scale is None else form.scale)
    if form.softcap:
        scores = form.softcap * torch.tanh(scores / form.softcap)
    if form.causal:
        scores = scores.masked_fill(_future(q.shape[2], k.shape[2]), -math.inf)
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf) if form.mask == "bool" else scores + mask
    if sinks is None:
        weights = scores.softmax(-1)
    else:
        column = sinks[:, None, None].expand(*scores.shape[:3], 1)
        weights = torch.cat([scores, column], -1).softmax(-1)[..., :-1]
    return (weights @ v, weights) if form.weights else (weights @ v,)


def _performer(form: Form, q: Tensor, k: Tensor, v: Tensor, features: Tensor) -> Tensor:
    """In linear time: the keys' features meet the values before they meet the queries'."""
    scaled = (x * q.shape[-1] ** -0.25 for x in (q, k))
    q, k = (torch.exp(x @ features.T - x.square().sum(-1, keepdim=True) / 2) for x in scaled)
    if not form.causal:
        return q @ (k.transpose(-2, -1) @ v) / (q @ k.sum(2)[..., None])
    states = (k[..., None] * v[..., None, :]).cumsum(2)
    return (q[..., None] * states).sum(-2) / (q * k.cumsum(2)).sum(-1, keepdim=True)


class Layer(nn.Module):
    """Projections, rotation and the cache around a core."""

    def __init__(self, signature: Signature, core: Core) -> None:
        super().__init__()
        self.form, self.core, self.heads = signature.form, core, signature.example.heads
        self.names = list(self.form.inputs)
        if self.form.block:
            given = _parameters(signature)
            self.linear = nn.ModuleDict(
                {n: _linear(given[f"w{n}"], given[f"b{n}"]) for n in "qkvo"}
            )

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        form, given = self.form, dict(zip(self.names, tensors, strict=True))
        if form.block:
            memory = given.get("memory", given["x"])
            for name, source in (("q", given["x"]), ("k", memory), ("v", memory)):
                given[name] = split_heads(self.linear[name](source), self.heads)
        q, k, v = given["q"], given["k"], given["v"]
        if form.rope:
            q, k = (_rotate(form, x, given) for x in (q, k))
        present: tuple[Tensor, ...] = ()
        if form.cache:
            k, v = torch.cat([given["past_key"], k], 2), torch.cat([given["past_value"], v], 2)
            present = (k, v)
        if form.performer:
            return (_performer(form, q, k, v, given["features"]),)
        core = partial(by_hand, sinks=given["sinks"]) if form.sinks else self.core
        out, *weights = core(form, q, k, v, given.get("mask"))
        if form.block:
            out = self.linear["o"](join_heads(out))
        return (out, *present, *weights)


class Multihead(nn.Module):
    """nn.MultiheadAttention, whose bool masks say what to hide."""

    def __init__(self, signature: Signature) -> None:
        super().__init__()
        self.form, sizes, given = signature.form, signature.example, _parameters(signature)
        self.attention = nn.MultiheadAttention(sizes.of("width"), sizes.heads, batch_first=True)
        self.attention.in_proj_weight = nn.Parameter(torch.cat([given[f"w{n}"] for n in "qkv"]))
        self.attention.in_proj_bias = nn.Parameter(torch.cat([given[f"b{n}"] for n in "qkv"]))
        self.attention.out_proj.weight = nn.Parameter(given["wo"])
        self.attention.out_proj.bias = nn.Parameter(given["bo"])
        self.names = list(self.form.inputs)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        form, given = self.form, dict(zip(self.names, tensors, strict=True))
        x, masks = given["x"], {}
        memory = given.get("memory", x)
        if form.causal:
            masks["attn_mask"] = _future(x.shape[1], memory.shape[1])
        if form.mask:
            mask = ~given["mask"] if form.mask == "bool" else given["mask"]
            if form.mask_axes == "B11S":
                masks["key_padding_mask"] = mask[:, 0, 0]
            else:
                masks["attn_mask"] = mask.flatten(0, 1)
        out, weights = self.attention(
            x, memory, memory, need_weights=form.weights, average_attn_weights=False, **masks
        )
        return (out, weights) if form.weights else (out,)


class Operator(nn.Module):
    """The Attention and RotaryEmbedding operators of opset 23, through torch.onnx.ops."""

    def __init__(self, signature: Signature) -> None:
        super().__init__()
        self.form, self.sizes, self.names = (
            signature.form,
            signature.example,
            list(signature.form.inputs),
        )

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        form, given = self.form, dict(zip(self.names, tensors, strict=True))
        q, k, v = given["q"], given["k"], given["v"]
        if form.rope:
            where = given.get("position_ids", _positions(q, given).expand(q.shape[0], -1))
            q, k = (
                torch.onnx.ops.rotary_embedding(
                    x,
                    given["cos"],
                    given["sin"],
                    where,
                    interleaved=form.rope == "interleaved",
                    rotary_embedding_dim=form.rotated,
                )
                for x in (q, k)
            )
        if form.packed:
            q, k, v = map(join_heads, (q, k, v))
        out, key, value, weights = torch.onnx.ops.attention(
            q,
            k,
            v,
            *(given.get(name) for name in ("mask", "past_key", "past_value")),
            is_causal=form.causal,
            q_num_heads=self.sizes.heads * form.packed,
            kv_num_heads=self.sizes.kv_heads * form.packed,
            qk_matmul_output_mode=3 * form.weights,
            scale=form.scale,
            softcap=form.softcap or 0.0,
        )
        out = split_heads(out, self.sizes.heads) if form.packed else out
        outputs = {"out": out, "present_key": key, "present_value": value, "weights": weights}
        return tuple(outputs[name] for name in form.outputs)


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.view(x.shape[0], x.shape[1], heads, x.shape[2] // heads).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def torch_type(dtype: object) -> torch.dtype:
    """The torch dtype with the name of a NumPy one."""
    found: torch.dtype = getattr(torch, str(dtype))
    return found


def _future(queries: int, keys: int) -> Tensor:
    return torch.arange(keys) > torch.arange(queries)[:, None]


def _positions(x: Tensor, given: dict[str, Tensor]) -> Tensor:
    past = given["past_key"].shape[2] if "past_key" in given else 0
    return torch.arange(x.shape[2]) + past


def _rotate(form: Form, x: Tensor, given: dict[str, Tensor]) -> Tensor:
    cos, sin = (given[table][_positions(x, given)] for table in ("cos", "sin"))
    first, second = x.chunk(2, -1) if form.rope == "half" else (x[..., 0::2], x[..., 1::2])
    turned = [first * cos - second * sin, first * sin + second * cos]
    return torch.cat(turned, -1) if form.rope == "half" else torch.stack(turned, -1).flatten(-2)


def _parameters(signature: Signature) -> dict[str, Tensor]:
    def convert(array: Array) -> Tensor:
        return torch.from_numpy(array.astype("float32")).to(torch_type(array.dtype))

    given = block_parameters(signature.example.of("width"), signature.dtype)
    return {name: convert(array) for name, array in given.items()}


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0])
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
    return layer
