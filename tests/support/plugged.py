"""Runtimes of a third party, registered through the entry point. They misbehave on request."""

import ctypes
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from attncheck.runners.base import Refused, Runtime, Unavailable, Unsupported
from attncheck.runners.registry import open_runner, runtimes

_ERRORS = {"decline": Unsupported, "refuse": Refused, "vanish": Unavailable}


def install(folder, how="", at=13):
    """An environment in which `moody` exists, and acts up on inputs with this many keys.

    `ort-moody` is the same under a name like those of ONNX Runtime's providers, with float16.
    """
    info = Path(folder, "moody-1.0.dist-info")
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: moody\nVersion: 1.0\n")
    points = "moody = plugged:MOODY\nort-moody = plugged:NAMESAKE\n"
    (info / "entry_points.txt").write_text(f"[attncheck.runtimes]\n{points}")
    path = os.pathsep.join([str(folder), str(Path(__file__).parent)])
    return {"PYTHONPATH": path, "MOODY": f"{how} {at}", "MOODY_FOLDER": str(folder)}


class Moody:
    def __init__(self, options):
        self.runner = open_runner(runtimes()["ort-cpu"], options)
        self.describe = self.runner.describe

    def load(self, graph, dtype):
        self.session = self.runner.load(graph, dtype)
        return self

    def ran(self):
        return {}

    def run(self, feed):
        outputs = self.session.run(feed)
        how, _, at = os.environ["MOODY"].partition(" ")
        keys = feed["k"].shape[2] if "k" in feed else feed.get("input_ids", np.zeros(0)).shape[-1]
        if not how or keys != int(at):
            return outputs
        print("last words", file=sys.stderr, flush=True)
        if how in _ERRORS:
            raise _ERRORS[how]("not this length")
        _upset_the_process(how)
        return {"out": _wrong(how, outputs["out"].copy(), feed)}


def _upset_the_process(how):
    if how.startswith("SIG"):
        os.kill(os.getpid(), getattr(signal, how))
    if how == "hang":
        # A child that has left the process group, and then a hang that holds the interpreter.
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        Path(os.environ["MOODY_FOLDER"], "hanging").write_text(str(os.getpid()))
        ctypes.PyDLL(None).sleep(600)
    while how == "chatter":
        print("and another thing " * 1000)


def _wrong(how, out, feed):
    if how in ("first-row", "every-row"):
        out[:, :, : 1 if how == "first-row" else None] += 0.01
    elif how == "garbage":
        out[np.broadcast_to(~feed["mask"].any(-1, keepdims=True), out.shape)] = 60_000
    elif how.startswith("double"):
        return out.astype(float) * (np.nan if how == "double-nan" else 1)
    else:
        out *= float(how)
    return out


MOODY = Runtime("moody", Moody, "nothing to install", dtypes=("float32",))
NAMESAKE = replace(MOODY, name="ort-moody", dtypes=("float32", "float16"))
