"""Runtimes of a third party, registered through the entry point. They misbehave on request."""

import os
import signal
import sys
import time
from pathlib import Path

from attncheck.runners.base import Runtime, Unsupported
from attncheck.runners.registry import open_runner, runtimes


def install(folder, how="", at=13):
    """An environment in which `moody` exists, and acts up on inputs with this many keys."""
    info = Path(folder, "moody-1.0.dist-info")
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: moody\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[attncheck.runtimes]\nmoody = plugged:MOODY\n")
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
        if not how or "k" not in feed or feed["k"].shape[2] != int(at):
            return outputs
        print("last words", file=sys.stderr, flush=True)
        if how.startswith("SIG"):
            os.kill(os.getpid(), getattr(signal, how))
        if how == "hang":
            Path(os.environ["MOODY_FOLDER"], "hanging").write_text(str(os.getpid()))
            time.sleep(600)
        if how == "decline":
            raise Unsupported("not this length")
        return {"out": outputs["out"] * float(how)}


MOODY = Runtime("moody", Moody, "nothing to install", dtypes=("float32",))
