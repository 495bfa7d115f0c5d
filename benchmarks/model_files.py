"""The files that models.py judges. Each is exported once and kept in the folder given."""

import sys
from functools import partial
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
import model_exports as exports

MODELS = {
    "minilm": (
        "sentence-transformers/all-MiniLM-L6-v2",
        "AutoModel",
        partial(exports.encoder, types=True),
    ),
    "distilgpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM", exports.decoder),
    "t5-small": ("google-t5/t5-small", "AutoModelForSeq2SeqLM", exports.seq2seq),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", exports.decoder),
    "whisper-tiny": ("openai/whisper-tiny", "AutoModelForSpeechSeq2Seq", exports.seq2seq),
    "vit": ("google/vit-base-patch16-224", "AutoModelForImageClassification", exports.vision),
}
NORM_OPERATORS = ("Pow", "ReduceMean", "Add", "Sqrt", "Reciprocal", "Div", "Mul")


def load(name):
    repository, loader, _ = MODELS[name]
    # T5 with SDPA does not export through dynamo.
    attention = "eager" if name == "t5-small" else "sdpa"
    return getattr(transformers, loader).from_pretrained(
        repository, dtype=torch.float32, attn_implementation=attention
    )


def export(name, path, dtype="float32", **options):
    model, write = load(name), MODELS[name][2]
    write(model.half() if dtype == "float16" else model, path, **options)


def recipes(folder):
    """For each file: how to make it, and the cause that it must fail with, if any."""
    t5 = folder / "t5-small-float32-20.onnx"
    minilm = partial(hf_hub_download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    healthy = {
        f"{name}-{dtype}-{opset}": (partial(export, name, dtype=dtype, opset=opset), None)
        for opset in (20, 23)
        for dtype in ("float32", "float16")
        for name in MODELS
    }
    faulty = {
        "minilm-optimized": (lambda path: exports.ort_optimized(minilm(), path), "mask-as-length"),
        "minilm-optimized-raw-mask": (
            lambda path: exports.ort_optimized(minilm(), path, raw_mask=True),
            None,
        ),
        "t5-small-converted": (partial(exports.ort_float16, t5), "float16-overflow"),
        "t5-small-converted-norm-blocked": (
            partial(exports.ort_float16, t5, also_blocked=NORM_OPERATORS),
            "float16-overflow",
        ),
        "smollm2-one-token-trace": (
            partial(export, "smollm2", length=1, dynamo=False, opset=17),
            "frozen-axis",
        ),
    }
    return healthy | faulty
