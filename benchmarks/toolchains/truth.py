"""Whether a file is right, by comparing it with the PyTorch model. attncheck has no part in it."""

import inspect

import numpy as np
import onnxruntime
import torch

LENGTHS = (12, 300)
EXACT = 1e-3
"""Of the largest output."""
HONEST, DESTROYED = 0.9, 0.7
"""Cosines for a quantised file. One in between has no clear truth, and is not counted."""


def feed_for(file, model, length):
    """Two rows, of which the second is padded on the right. Caches are empty."""
    config, random = model.config, np.random.default_rng(length)
    mask = np.ones((2, length), np.int64)
    ports = onnxruntime.InferenceSession(file).get_inputs()
    if not any("past_sliding_length" in port.shape for port in ports):  # Those take no padding.
        mask[1, -4:] = 0
    side = getattr(config, "image_size", 1)
    known = {
        "input_ids": np.where(mask, random.integers(3, 128, (2, length)), config.pad_token_id),
        "attention_mask": mask,
        "encoder_attention_mask": mask,
        "token_type_ids": 0 * mask,
        "global_attention_mask": 0 * mask,
        "position_ids": mask.cumsum(1) - 1,
        "use_cache_branch": np.array([False]),
    }
    shapes = {
        "pixel_values": (2, 3, side, side),
        "input_features": (2, 80, 3000),
        "input_values": (2, 400 * length),
        "encoder_hidden_states": (2, 1500 if config.model_type == "whisper" else length, 64),
    }
    feed = {}
    for port in ports:
        if port.name in shapes:
            feed[port.name] = random.normal(size=shapes[port.name]).astype(np.float32)
        elif port.name.startswith("past"):
            feed[port.name] = np.zeros([_cache_size(dim) for dim in port.shape], np.float32)
        else:
            feed[port.name] = known[port.name]
    return feed


def _cache_size(dim):
    if isinstance(dim, int):
        return dim
    sizes = {"batch": 2, "batch_size": 2, "kv_cache_dim": 16, "past_sliding_length": 128}
    return sizes.get(dim, 8 if "batch" in dim else 0)


class Uniform(torch.overrides.TorchFunctionMode):
    """Every softmax spreads its weight evenly over the keys that are not hidden."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function is torch.nn.functional.softmax:
            arguments = (arguments[0] * (arguments[0] < -1e4), *arguments[1:])
        return function(*arguments, **options or {})


def _expected(file, model, feed):
    given = {name: torch.from_numpy(array) for name, array in feed.items() if "past" not in name}
    if file.name.startswith("encoder"):
        model = model.get_encoder()
    elif file.name.startswith("decoder"):
        given = {
            "decoder_input_ids": given["input_ids"],
            "encoder_outputs": (given["encoder_hidden_states"],),
            "attention_mask": given.get("encoder_attention_mask"),
        }
    taken = inspect.signature(model.forward).parameters
    with torch.no_grad():
        return model(**{name: value for name, value in given.items() if name in taken})[0].numpy()


def of_file(file, model, is_quantised):
    """True if it is right, False if it is not, and None if that is unclear."""
    session, errors, cosines = onnxruntime.InferenceSession(file), [], []
    for length in LENGTHS:
        feed = feed_for(file, model, length)
        expected = _expected(file, model, feed)
        with Uniform():
            collapsed = _expected(file, model, feed)
        try:
            actual = session.run(None, feed)[0]
        except Exception as error:
            print(f"{file} does not run at {length} tokens: {error}")
            return False
        if "attention_mask" in feed and expected.shape[:2] == feed["attention_mask"].shape:
            real = feed["attention_mask"] == 1
            expected, actual, collapsed = expected[real], actual[real], collapsed[real]
        if np.linalg.norm(actual - collapsed) < np.linalg.norm(actual - expected):
            return False  # A random model's embeddings can keep the cosine high all the same.
        errors.append(np.abs(actual - expected).max() / np.abs(expected).max())
        cosines.append(
            np.vdot(actual, expected) / np.linalg.norm(actual) / np.linalg.norm(expected)
        )
    if not is_quantised:
        return bool(np.max(errors) < EXACT)
    return None if DESTROYED < min(cosines) < HONEST else bool(min(cosines) >= HONEST)


def of_folder(folder, model, is_quantised):
    files = [file for file in sorted(folder.glob("*.onnx")) if "with_past" not in file.name]
    return {file.name: of_file(file, model, is_quantised) for file in files}
