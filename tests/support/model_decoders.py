"""A hand-written decoder with rotary embedding and a window, in the interfaces that people ship."""

import torch
from model_exports import TOKENS, export, ids, mask
from torch import nn

WIDTH, HEADS, VOCABULARY, LAYERS = 32, 2, 100, 2
SIZE = WIDTH // HEADS
CAPACITY = 24


class Decoder(nn.Module):
    def __init__(self, body, fault="", window=None):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.fault, self.window = body, fault, window
        self.words, self.head = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY)
        self.layers = nn.ModuleList(nn.Linear(WIDTH, 3 * WIDTH) for _ in range(LAYERS))
        self.register_buffer("table", torch.ones(100, 100, dtype=torch.bool).tril())

    def forward(self, *tensors):
        return self.body(self, *tensors)

    def turned(self, x, positions):
        positions = (
            positions.half().float() if self.fault == "half-positions" else positions.float()
        )
        angles = positions[:, None, :, None] * 1e4 ** -(torch.arange(0, SIZE, 2) / SIZE)
        a, b = x[..., : SIZE // 2], x[..., SIZE // 2 :]
        return torch.cat(
            [a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()], -1
        )

    def projected(self, index, x, positions):
        parts = self.layers[index](x).reshape(x.shape[0], x.shape[1], 3, HEADS, SIZE)
        q, k, v = parts.permute(2, 0, 3, 1, 4).unbind(0)
        return self.turned(q, positions), self.turned(k, positions), v

    def attended(self, x, q, k, v, shown):
        weights = (q @ k.transpose(-1, -2) * SIZE**-0.5).masked_fill(~shown, -1e9).softmax(-1)
        return x + (weights @ v).transpose(1, 2).reshape(x.shape[0], x.shape[1], WIDTH)

    def visible(self, queries, keys):
        if self.fault == "table":
            return self.table[keys - queries : keys, :keys]
        key, query = torch.arange(keys), torch.arange(queries)[:, None]
        shown = key <= query + (keys - queries)
        if self.window:
            start = query if self.fault == "window-ignores-cache" else query + (keys - queries)
            shown = shown & (key > start - self.window)
        return shown

    def stack(self, x, real, positions, past):
        shown = self.visible(x.shape[1], real.shape[1]) & real.bool()[:, None, None]
        present = []
        for index in range(LAYERS):
            q, k, v = self.projected(index, x, positions)
            k, v = torch.cat([past[2 * index], k], 2), torch.cat([past[2 * index + 1], v], 2)
            x = self.attended(x, q, k, v, shown)
            present += [k, v]
        return x, present


def _write(path, body, inputs, outputs, slots=3, axes=("past", "total"), **options):
    for name in (f"{index}.{kind}" for index in range(LAYERS) for kind in ("key", "value")):
        before, after = ({0: "batch", 2: axis} if axis else {0: "batch"} for axis in axes)
        inputs[f"past_key_values.{name}"] = (torch.zeros(2, HEADS, slots, SIZE), before)
        outputs[f"present.{name}"] = after
    return export(Decoder(body, **options), inputs, outputs, path, 17, dynamo=False)


def _inputs():
    return {
        "input_ids": (ids(), TOKENS),
        "attention_mask": (mask(length=8), {0: "batch", 1: "total"}),
        "position_ids": (ids(), TOKENS),
    }


def usual(path, **options):
    def body(model, tokens, real, positions, *past):
        x, present = model.stack(model.words(tokens), real, positions, past)
        return model.head(x), *present

    return _write(path, body, _inputs(), {"logits": TOKENS}, **options)


def of_embeddings(path, **options):
    """As in a vision-language model: three axes of positions, and only the last token's logits."""

    def body(model, x, real, positions, *past):
        x, present = model.stack(x, real, (positions[0] + positions[1] + positions[2]) / 3, past)
        return model.head(x[:, -1:]), *present

    inputs = {"inputs_embeds": (torch.zeros(2, 5, WIDTH), TOKENS)} | _inputs()
    del inputs["input_ids"]
    inputs["position_ids"] = (ids().expand(3, -1, -1), {1: "batch", 2: "sequence"})
    return _write(path, body, inputs, {"logits": {0: "batch"}}, **options)


def with_a_state(path, **options):
    """A causal convolution comes first. With the fault, its state takes in padding."""

    def body(model, tokens, real, positions, state, *past):
        new = real[:, past[0].shape[2] :]
        x = model.words(tokens) * new[..., None]
        joined = torch.cat([state.transpose(1, 2), x], 1)
        x, present = model.stack(x + joined[:, :-1], real, positions, past)
        last = new.shape[1] + 0 * new[:, :1]
        if model.fault != "state":
            last = (new * torch.arange(1, new.shape[1] + 1)).amax(1, keepdim=True)
        kept = joined.gather(1, last[..., None].expand(-1, -1, WIDTH))
        return model.head(x), kept.transpose(1, 2), *present

    inputs = _inputs() | {"past_conv": (torch.zeros(2, WIDTH, 1), {0: "batch"})}
    return _write(path, body, inputs, {"logits": TOKENS, "present_conv": {0: "batch"}}, **options)


def with_a_static_cache(path, **options):
    def body(model, tokens, places, *past):
        x, present, slots = model.words(tokens), [], torch.arange(CAPACITY)
        shown = slots <= places[:, None]
        if model.fault == "mask-shifted":
            shown = slots <= places[:, None] + places.shape[0]
        if model.fault == "last-slot":
            shown = shown | (slots == CAPACITY - 1)
        for index in range(LAYERS):
            q, *new = model.projected(index, x, places[None])
            at = places[None, None, :, None].expand(new[0].shape)
            k, v = (past[2 * index + n].scatter(2, at, new[n]) for n in (0, 1))
            x = model.attended(x, q, k, v, shown)
            present += [k, v]
        return model.head(x), *present

    inputs = {"input_ids": (ids(), TOKENS), "cache_position": (torch.arange(5), {0: "sequence"})}
    return _write(path, body, inputs, {"logits": TOKENS}, CAPACITY, (None, None), **options)


def packed(path, **options):
    """Patches of several images in one row."""

    def body(model, patches, boundaries):
        x, places = patches[None], torch.arange(patches.shape[0])
        image = (places[:, None] >= boundaries[1:]).sum(1)
        for index in range(LAYERS):
            shown = image[:, None] == image
            if model.fault == "one-image" and index == 1:
                shown = image[:, None] >= 0 * image
            x = model.attended(x, *model.projected(index, x, places[None]), shown)
        return x[0]

    inputs = {
        "hidden_states": (torch.zeros(6, WIDTH), {0: "patches"}),
        "cu_seqlens": (torch.tensor([0, 2, 6]), {0: "images"}),
    }
    return export(Decoder(body, **options), inputs, {"out": {0: "patches"}}, path, 17, dynamo=False)
