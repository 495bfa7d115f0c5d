"""The one place where a runtime is opened. It happens in a worker, as opening one may crash."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import Protocol, cast

import numpy as np

from ...runners.base import Caller, Graph, Options, Runner, RunnerError, Session, Unavailable
from ...runners.registry import open_runner, runtimes
from ...spec.artefacts import Artefact, Call
from ..results.environment import RuntimeInfo
from .child import WorkerDied
from .worker import Worker

# y = Softmax(x) on float32[1, 2] at opset 18, serialized so that probing need not import onnx.
_SOFTMAX = bytes.fromhex(
    "08083a400a110a01781201792207536f66746d61783a001201675a130a0178120e0a0c080112080a"
    "0208010a02080262130a0179120e0a0c080112080a0208010a02080242040a001012"
)


class Opener(Hashable, Protocol):
    """Names a runner to a worker, which opens it once."""

    def describe(self) -> dict[str, str]:
        """The version and the device, once it is known to work. Raises a RunnerError if not."""

    def load(self, graph: bytes | Call, dtype: str) -> Session: ...


@dataclass(frozen=True)
class RuntimeOpener:
    """For a runtime of the registry."""

    name: str
    options: Options

    def describe(self) -> dict[str, str]:
        try:
            if runtimes()[self.name].takes is Artefact.ONNX:
                self._try_a_softmax()
            return _opened(self).describe()
        except RunnerError:
            raise
        except Exception as error:
            raise Unavailable(f"{type(error).__name__}: {error}") from None

    def load(self, graph: Graph | Call, dtype: str) -> Session:
        # A runtime is planned only the kind of artefact that it takes.
        if isinstance(graph, Call):
            return cast(Caller, _opened(self)).load(graph, dtype)
        return cast(Runner, _opened(self)).load(graph, dtype)

    def _try_a_softmax(self) -> None:
        session = self.load(_SOFTMAX, "float32")
        if self.options.build_only:
            return
        outputs = session.run({"x": np.zeros((1, 2), np.float32)})
        # A device that only holds memory would pass every check whose right answer is zeros.
        if runtimes()[self.name].needs_gpu and not outputs["y"].any():
            raise Unavailable(
                "the GPU computes nothing: a softmax gave zeros. --build-only needs no values"
            )


@cache
def _opened(opener: RuntimeOpener) -> Runner | Caller:
    return open_runner(runtimes()[opener.name], opener.options)


def probe(worker: Worker, opener: Opener, install: str, required: bool) -> RuntimeInfo:
    """Whether it really works here. `install` says what to do if it does not."""
    try:
        return RuntimeInfo(worker.call(opener.describe), required)
    except (RunnerError, WorkerDied) as error:
        reason = " ".join(str(error).split())[:400] or type(error).__name__
        return RuntimeInfo({}, required, unavailable=reason, install=install)
