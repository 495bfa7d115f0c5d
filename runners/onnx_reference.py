"""The evaluator that ships with the onnx package. It is a runtime under test, not our oracle."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from ..spec.dtypes import Tensors
from .base import Graph, Options, Refused, Unsupported


class ReferenceRunner:
    def __init__(self, options: Options) -> None:
        pass

    def describe(self) -> dict[str, str]:
        return {"version": onnx.__version__, "device": "CPU, NumPy"}

    def load(self, graph: Graph, dtype: str) -> "ReferenceSession":
        model = onnx.load_from_string(graph) if isinstance(graph, bytes) else onnx.load(graph)
        try:
            return ReferenceSession(ReferenceEvaluator(model))
        except NotImplementedError as error:
            raise Unsupported(str(error).partition(", found")[0][:200]) from error
        except Exception as error:
            raise Refused(str(error)) from error


class ReferenceSession:
    def __init__(self, evaluator: ReferenceEvaluator) -> None:
        self.evaluator = evaluator

    def run(self, feed: Tensors) -> Tensors:
        try:
            with np.errstate(all="ignore"):
                arrays = self.evaluator.run(None, feed)
        except Exception as error:
            raise Refused(f"{type(error).__name__}: {error.__cause__ or error}") from error
        return dict(zip(self.evaluator.output_names, map(np.asarray, arrays), strict=True))

    def ran(self) -> dict[str, str]:
        return {"provider": "onnx.reference"}
