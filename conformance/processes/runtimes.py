"""Whether a runtime really works here. Call these in a worker: opening a runtime may crash."""

from functools import cache

import numpy as np

from ...runners.base import Options, Runner, RunnerError, Unavailable
from ...runners.registry import open_runner, runtimes
from ...spec.artefacts import Artefact
from .worker import Worker, WorkerDied

# y = Softmax(x) on float32[1, 2] at opset 18, serialized so that probing need not import onnx.
_SOFTMAX = bytes.fromhex(
    "08083a400a110a01781201792207536f66746d61783a001201675a130a0178120e0a0c080112080a"
    "0208010a02080262130a0179120e0a0c080112080a0208010a02080242040a001012"
)


@cache
def runner_for(name: str, options: Options) -> Runner:
    """The worker's own runner, opened once."""
    return open_runner(runtimes()[name], options)


def probe(worker: Worker, name: str, options: Options) -> dict[str, str]:
    """The runtime's version and device, or under `unavailable` why it cannot run, and `install`."""
    try:
        return worker.call(_try_runtime, name, options)
    except (RunnerError, WorkerDied) as error:
        reason = " ".join(str(error).split())[:400]
        return {"unavailable": reason, "install": runtimes()[name].install}


def _try_runtime(name: str, options: Options) -> dict[str, str]:
    try:
        runner = runner_for(name, options)
        if runtimes()[name].takes is Artefact.ONNX and not options.build_only:
            runner.load(_SOFTMAX, "float32").run({"x": np.zeros((1, 2), np.float32)})
        return runner.describe()
    except RunnerError:
        raise
    except Exception as error:
        raise Unavailable(f"{type(error).__name__}: {error}") from None
