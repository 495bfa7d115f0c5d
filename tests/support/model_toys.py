"""Small hand-written transformers. A fault can be planted in the second of their three layers."""

import math

import onnx
import torch
from model_exports import TOKENS, export, ids, mask
from onnx import helper
from torch import nn
from torch.nn import functional

WIDTH, HEADS, VOCABULARY, LAYERS = 32, 4, 100, 3
SIZE = WIDTH // HEADS


def attend(q, k, v, shown, spelling="matmul", fill=-1e4):
    if spelling == "sdpa":
        return functional.scaled_dot_product_attention(q, k, v, shown)
    if spelling == "einsum":
        scores = torch.einsum("bhqd,bhkd->bhqk", q * SIZE**-0.5, k)
    elif spelling == "summed":
        scores = (q[..., None, :] * k[..., None, :, :]).sum(-1) * SIZE**-0.5
    else:
        scores = q @ k.transpose(-1, -2) / math.sqrt(SIZE)
    if shown is not None:
        scores = scores.masked_fill(~shown, fill)
    if spelling == "exp":
        powers = (scores - scores.amax(-1, keepdim=True)).exp()
        return powers / powers.sum(-1, keepdim=True) @ v
    weights = scores.softmax(-2 if spelling == "over-queries" else -1)
    return torch.einsum("bhqk,bhkd->bhqd", weights, v) if spelling == "einsum" else weights @ v


class Layer(nn.Module):
    def __init__(self, fault="", spelling="matmul"):
        super().__init__()
        self.fault, self.spelling = fault, "over-queries" if fault == "over-queries" else spelling
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.norm, self.conv = nn.LayerNorm(WIDTH), nn.Conv1d(WIDTH, WIDTH, 3, padding=1)

    def forward(self, x, real=None, causal=False, past=None, memory=None):
        fault, source = self.fault, x if memory is None else memory
        q, k, v = (
            part(t).reshape(t.shape[0], t.shape[1], HEADS, SIZE).transpose(1, 2)
            for part, t in ((self.q, x), (self.k, source), (self.v, source))
        )
        if past:
            k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
        keys, shown = torch.arange(k.shape[2]), None
        if real is not None and fault != "no-mask":
            shown = {
                "inverted": lambda: ~real,
                "length": lambda: keys < real.sum(1, keepdim=True),
                "first-row-mask": lambda: real[:1],
            }.get(fault, lambda: real)()[:, None, None]
            shown = shown.transpose(-1, -2) if fault == "query-mask" else shown
        if causal and fault != "not-causal":
            offset = 0 if fault == "top-left" else k.shape[2] - q.shape[2]
            offset = offset + {"next-token": 1, "not-itself": -1}.get(fault, 0)
            earlier = keys <= torch.arange(q.shape[2])[:, None] + offset
            shown = earlier if shown is None else shown & earlier
        fill = {"weak": -3.0, "infinite": -math.inf}.get(fault, -1e4)
        values = v + 0.1 * v.mean(0, keepdim=True) if fault == "batch-mean" else v
        if fault == "overflow":
            scores = (q * 600) @ (k * 600).transpose(-1, -2) / 600 / 600 / math.sqrt(SIZE)
            y = scores.masked_fill(~shown, fill).softmax(-1) @ values
        elif fault == "doubled-scale":
            y = attend(q * 2, k, values, shown)
        elif fault == "huge-scores":
            y = attend(q * 600, k * 600, values, shown)
        else:
            y = attend(q, k, values, shown, self.spelling, fill)
        length = 5 if fault == "frozen" else x.shape[1]
        x = x + self.out(y.transpose(1, 2).reshape(x.shape[0], length, WIDTH))
        if fault == "conv":
            x = x + self.conv(x.transpose(1, 2)).transpose(1, 2)
        if fault == "by-length":
            x = x + torch.ones_like(x).cumsum(1).flip(1) * self.v.bias
        if fault == "by-count":
            x = x / real.sum(1)[:, None, None] * real.sum(1)[:, None, None]
        if fault == "squares":  # A root-mean-square norm, as a float16 converter leaves it.
            x = x * 1000 * (x * 1000).pow(2).mean(-1, keepdim=True).rsqrt()
        if fault == "tiny":
            x = x * 1e-4 * 1e-4 * 1e4 * 1e4
        kept = (v, k) if fault == "swapped-cache" else (k, v)
        return self.norm(x), kept


class Toy(nn.Module):
    """Its `body` is the forward pass. A fault that starts with `all:` is in every layer."""

    def __init__(self, body, fault="", spelling="matmul"):
        super().__init__()
        torch.manual_seed(0)
        everywhere, _, self.fault = fault.rpartition(":")
        self.layers = nn.ModuleList(
            Layer(self.fault if everywhere or index == 1 else "", spelling)
            for index in range(LAYERS)
        )
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(80, WIDTH)
        self.head, self.body = nn.Linear(WIDTH, VOCABULARY), body

    def forward(self, *tensors):
        return self.body(self, *tensors)

    def embed(self, tokens, offset=0):
        return self.words(tokens) + self.places(torch.arange(tokens.shape[1]) + offset)

    def stack(self, x, real=None, causal=False):
        for layer in self.layers:
            x, _ = layer(x, real, causal)
        return x


def write(path, body, inputs, outputs=None, fault="", spelling="matmul", half=False, opset=17):
    toy = Toy(body, fault, spelling)
    outputs = outputs or {"out": next(iter(inputs.values()))[1]}
    return export(toy.half() if half else toy, inputs, outputs, path, opset, dynamo=False)


def token_inputs(names=("input_ids", "attention_mask"), axes=TOKENS):
    return dict(zip(names, ((ids(), axes), (mask(), axes)), strict=True))


def encoder(path, causal=False, inputs=None, **options):
    def body(toy, tokens, real):
        return toy.stack(toy.embed(tokens), real.bool(), causal)

    return write(path, body, inputs or token_inputs(), **options)


def pooling(path, also=lambda states, real: states[:, 0], **options):
    """An encoder with a pooler of its first token, and one more pooled output."""

    def body(toy, tokens, real):
        states = toy.stack(toy.embed(tokens), real.bool())
        return states, toy.head(states[:, 0]), also(states, real)

    outputs = {"out": TOKENS, "pooled": {0: "batch"}, "also": {0: "batch"}}
    return write(path, body, token_inputs(), outputs, **options)


def decoder(path, half=False, **options):
    def body(toy, tokens, real, *past):
        counted = torch.ones_like(real) if toy.fault == "counts-padding" else real
        new = counted[:, past[0].shape[2] :]
        places = (
            new.cumsum(1) if toy.fault == "no-offset" else counted.cumsum(1)[:, past[0].shape[2] :]
        )
        x, present = toy.words(tokens) + toy.places((places - 1).clamp(min=0)), []
        for index, layer in enumerate(toy.layers):
            x, pair = layer(x, real.bool(), True, past[2 * index : 2 * index + 2])
            present += pair
        return toy.head(x), *present

    inputs = token_inputs() | {"attention_mask": (mask(length=8), {0: "batch", 1: "total"})}
    outputs = {"logits": TOKENS}
    for name in (f"{index}.{kind}" for index in range(LAYERS) for kind in ("key", "value")):
        example = torch.zeros(2, HEADS, 3, SIZE, dtype=torch.half if half else torch.float)
        inputs[f"past_key_values.{name}"] = (example, {0: "batch", 2: "past"})
        outputs[f"present.{name}"] = {0: "batch", 2: "total"}
    return write(path, body, inputs, outputs, half=half, **options)


def crossing(path, **options):
    def body(toy, tokens, memory, real):
        x, _ = toy.layers[0](toy.embed(tokens), causal=True)
        for layer in toy.layers[1:]:
            x, _ = layer(x, real.bool(), memory=memory)
        return toy.head(x)

    source = {0: "batch", 1: "frames"}
    inputs = {
        "a": (ids(), TOKENS),
        "b": (torch.zeros(2, 6, WIDTH), source),
        "c": (mask(length=6), source),
    }
    return write(path, body, inputs, **options)


def in_two_files(first, later, fault=""):
    """A decoder with cross-attention, as Optimum exports it: a first step, and a later one."""

    def body(toy, tokens, memory, real, *past):
        own, crossing = toy.layers[:2]
        x = toy.embed(tokens, past[0].shape[2] if past and toy.fault != "no-offset" else 0)
        x, present = own(x, causal=True, past=past[:2])
        if past:
            x, _ = crossing(x, real.bool(), memory=memory[:, :0], past=past[2:])
            return toy.head(x), *present, past[2][:0], past[3][:0]
        x, crossed = crossing(x, real.bool(), memory=memory)
        return toy.head(x), *present, *crossed

    source = {0: "batch", 1: "source"}
    inputs = {
        "input_ids": (ids(), TOKENS),
        "encoder_hidden_states": (torch.zeros(2, 6, WIDTH), source),
        "encoder_attention_mask": (mask(length=6), source),
    }
    caches, outputs = {}, {"logits": TOKENS}
    for side, length, before, after in (
        ("decoder", 3, "past", "total"),
        ("encoder", 6, "source", "source"),
    ):
        for name in (f"0.{side}.key", f"0.{side}.value"):
            example = torch.zeros(2, HEADS, length, SIZE)
            caches[f"past_key_values.{name}"] = (example, {0: "batch", 2: before})
            outputs[f"present.{name}"] = {0: "batch", 2: after}
    write(first, body, inputs, outputs, fault)
    write(later, body, inputs | caches, outputs, fault)


def merged(path, fault=""):
    """As Optimum merges those two, with `use_cache_branch` to choose between them."""
    files = path.with_name("first.onnx"), path.with_name("later.onnx")
    in_two_files(*files, fault)
    first, later = map(onnx.load, files)
    outputs = [output.name for output in first.graph.output]
    flag = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    ends = [*later.graph.input, flag], list(first.graph.output)
    branches = {}
    for name, model in (("then_branch", later), ("else_branch", first)):
        branch = onnx.compose.add_prefix_graph(model.graph, f"{name}/", rename_inputs=False)
        del branch.input[:]
        branches[name] = branch
    choice = helper.make_node("If", [flag.name], outputs, **branches)
    first.graph.CopyFrom(helper.make_graph([choice], "merged", *ends))
    onnx.save(first, path)
    return path


def attention(path, results="float[batch, n, 8] y", after="y = Identity(a)", **changes):
    """One Attention from `x` to `a`, in ONNX's text. The rest of the graph is the caller's."""
    parts = {"more": "", "before": "q = Identity(x)", "scale": 0.5, "type": "float"} | changes
    text = f"""<ir_version: 10, opset_import: ["": 23]>
        g ({parts["type"]}[batch, n, 8] x {parts["more"]}) => ({results}) {{
            {parts["before"]}
            a = Attention<q_num_heads = 2, kv_num_heads = 2, scale = {parts["scale"]}>(q, x, x)
            {after}
        }}"""
    return from_text(path, text)


def from_text(path, text):
    onnx.save(onnx.parser.parse_model(text), path)
    return path
