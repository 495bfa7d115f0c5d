"""What `safe_translations()` cures and costs on real models, on ONNX Runtime's CPU provider.

python benchmarks/model_safe.py FOLDER [MODEL...]

Each model is exported into FOLDER twice, by default and with the translations, and both files are
compared with PyTorch's SDPA on a batch with a left-padded row and an all-padding row.
"""

import statistics
import sys
import time
from pathlib import Path

import model_files
import numpy as np
import onnxruntime
import torch

from attncheck.exporters.safe import safe_translations

SHAPES = ((1, 16), (1, 128), (8, 128), (1, 512))
SECONDS = 8


def inputs(session, batch, length):
    real = np.ones((batch, length), np.int64)
    real[1:2, : length // 2] = real[2:3] = 0
    known = {
        "input_ids": np.random.default_rng(0).integers(1000, 20_000, real.shape),
        "attention_mask": real,
        "token_type_ids": 0 * real,
        "position_ids": (real.cumsum(1) - 1).clip(0),
    }
    return {
        port.name: known[port.name]
        if port.name in known
        else np.zeros((batch, port.shape[1], 0, port.shape[3]), np.float32)
        for port in session.get_inputs()
    }


def errors(model, session):
    """The largest difference from PyTorch on real tokens, and on padded ones."""
    feed = inputs(session, 3, 16)
    with torch.no_grad():
        expected = model(**{n: torch.tensor(a) for n, a in feed.items() if a.ndim == 2})[0]
    difference = np.abs(session.run(None, feed)[0] - expected.numpy())
    real = feed["attention_mask"] == 1
    return difference[real].max(), difference[~real].max()


def milliseconds(sessions, batch, length):
    """The median of each. They take turns, so that other load on the machine falls on both."""
    feed, rounds, start = inputs(sessions[0], batch, length), [], time.perf_counter()
    while len(rounds) < 12 or time.perf_counter() - start < SECONDS:
        marks = [time.perf_counter()]
        for session in sessions:
            session.run(None, feed)
            marks.append(time.perf_counter())
        rounds.append(1000 * np.diff(marks))
    return [statistics.median(times[2:]) for times in zip(*rounds, strict=True)]


def main(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    routes = {"20": {}, "safe": {"custom_translation_table": safe_translations()}}
    shapes = " | ".join(f"{batch} x {length}, ms" for batch, length in SHAPES)
    print(f"| Model | Export | Real tokens off by | Padded tokens off by | {shapes} |")
    print("|---|---|" + "--:|" * (2 + len(SHAPES)))
    for name in names:
        sessions = []
        for suffix, options in routes.items():
            if not (path := folder / f"{name}-float32-{suffix}.onnx").exists():
                model_files.export(name, path, **options)
            sessions.append(onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"]))
        model = model_files.load(name)
        times = zip(*(milliseconds(sessions, *shape) for shape in SHAPES), strict=True)
        for route, session, taken in zip(("default", "safe"), sessions, times, strict=True):
            cells = [f"{e:.2g}" for e in errors(model, session)] + [f"{t:.1f}" for t in taken]
            print(f"| {name} | {route} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["minilm", "distilgpt2"])
