"""Transformers models as ONNX files, with the input names that Optimum gives them."""

import os
import warnings

import torch
from transformers import AutoConfig, AutoModel, DynamicCache

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

TOKENS = {0: "batch", 1: "sequence"}
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": 100,
    "pad_token_id": 0,
}


def build(kind, loader=AutoModel, **settings):
    torch.manual_seed(0)
    return loader.from_config(AutoConfig.for_model(kind, **settings))


class Named(torch.nn.Module):
    """Passes its arguments on by name, and returns the first output."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors):
        return self.model(**dict(zip(self.names, tensors, strict=True)))[0]


class Cached(Named):
    """A decoder whose cache goes in and out as flat tensors."""

    def forward(self, *tensors):
        named = dict(zip(self.names, tensors, strict=True))
        past = [named.pop(name) for name in self.names if name.startswith("past")]
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        out = self.model(**named, past_key_values=cache, use_cache=True)
        return out[0], *(t for layer in cache.layers for t in (layer.keys, layer.values))


def export(module, inputs, outputs, path, opset=20, dynamo=True, **options):
    """`inputs` maps each name to its example and dynamic axes; `outputs`, to its dynamic axes."""
    examples = tuple(example for example, _ in inputs.values())
    axes = {name: dynamic for name, (_, dynamic) in inputs.items()}
    if dynamo:
        varying = tuple(axes.values())
        options["dynamic_shapes"] = (varying,) if isinstance(module, Named) else varying
    else:
        options["dynamic_axes"] = axes | outputs
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            examples,
            str(path),
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=opset,
            dynamo=dynamo,
            verbose=False,
            **options,
        )
    return path


def ids(batch=2, length=5):
    return torch.arange(3, 3 + batch * length).reshape(batch, length)


def mask(batch=2, length=5):
    padded = torch.ones(batch, length, dtype=torch.int64)
    padded[1:, -1] = 0
    return padded


def encoder(model, path, types=False, output="last_hidden_state", **options):
    inputs = {"input_ids": (ids(), TOKENS), "attention_mask": (mask(), TOKENS)}
    if types:
        inputs["token_type_ids"] = (ids() * 0, TOKENS)
    return export(Named(model, list(inputs)), inputs, {output: TOKENS}, path, **options)


def decoder(model, path, batch=2, length=5, past=3, positions=True, **options):
    inputs = {
        "input_ids": (ids(batch, length), TOKENS),
        "attention_mask": (mask(batch, past + length), {0: "batch", 1: "total"}),
    }
    if positions:
        inputs["position_ids"] = (torch.arange(past, past + length).repeat(batch, 1), TOKENS)
    with torch.no_grad():
        layers = model(ids(batch, past), use_cache=True).past_key_values.layers
    outputs = {"logits": TOKENS}
    for index, layer in enumerate(layers):
        for kind, example in (("key", layer.keys), ("value", layer.values)):
            inputs[f"past_key_values.{index}.{kind}"] = (example.clone(), {0: "batch", 2: "past"})
            outputs[f"present.{index}.{kind}"] = {0: "batch", 2: "total"}
    return export(Cached(model, list(inputs)), inputs, outputs, path, **options)


def seq2seq(model, path, **options):
    model.config.use_cache = False
    target = {0: "batch", 1: "target"}
    if model.main_input_name == "input_features":
        frames = 2 * model.config.max_source_positions
        features = torch.zeros(2, model.config.num_mel_bins, frames, dtype=model.dtype)
        inputs = {"input_features": (features, {0: "batch"})}
    else:
        inputs = {"input_ids": (ids(), TOKENS), "attention_mask": (mask(), TOKENS)}
    inputs["decoder_input_ids"] = (ids(length=4), target)
    return export(Named(model, list(inputs)), inputs, {"logits": target}, path, **options)


def vision(model, path, **options):
    side = model.config.image_size
    inputs = {"pixel_values": (torch.zeros(2, 3, side, side, dtype=model.dtype), {0: "batch"})}
    return export(Named(model, list(inputs)), inputs, {"logits": {0: "batch"}}, path, **options)


def ort_optimized(source, path, raw_mask=False, **sizes):
    """The file after ONNX Runtime's own transformer optimizer."""
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    options = FusionOptions("bert")
    options.use_raw_attention_mask(raw_mask)
    optimized = optimize_model(str(source), "bert", optimization_options=options, **sizes)
    optimized.save_model_to_file(str(path))
    return path


def ort_float16(source, path, also_blocked=()):
    """The file after ONNX Runtime's own float16 converter."""
    import onnx
    from onnxruntime.transformers import float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    blocked = [*float16.DEFAULT_OP_BLOCK_LIST, *also_blocked]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        converted = float16.convert_float_to_float16(onnx.load(source), op_block_list=blocked)
    OnnxModel(converted).save_model_to_file(str(path))
    return path
