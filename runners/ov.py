"""OpenVINO on the CPU."""

import re
from typing import Any

import numpy as np
import openvino as ov

from ..spec.dtypes import Array, Tensors, numpy_type
from .base import Graph, Options, Refused


class OpenVinoRunner:
    def __init__(self, options: Options) -> None:
        self.core = ov.Core()
        # Left alone, OpenVINO computes float32 graphs in bfloat16 on the CPUs that have it.
        self.config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": options.threads}
        # It would also round the inputs of products with quantized weights to eight bits.
        self.config["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = "0"

    def describe(self) -> dict[str, str]:
        device = self.core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        return {"version": ov.get_version().split("-")[0], "device": device}

    def load(self, graph: Graph, dtype: str) -> "OpenVinoSession":
        try:
            model = self.core.read_model(graph)
            return OpenVinoSession(self.core.compile_model(model, "CPU", self.config))
        except Exception as error:
            raise Refused(_reason(error)) from error


class OpenVinoSession:
    def __init__(self, model: Any) -> None:
        self.model, self.request = model, model.create_infer_request()
        self.facts = {"provider": "OpenVINO CPU", "compute": "float32"}
        layers = model.get_runtime_model().get_ordered_ops()
        kinds = {layer.get_rt_info()["layerType"].astype(str) for layer in layers}
        if fused := sorted(kind for kind in kinds if "Attention" in kind or kind == "Subgraph"):
            self.facts["kernel"] = "+".join(fused)

    def run(self, feed: Tensors) -> Tensors:
        try:
            for port in self.model.inputs:
                self.request.set_tensor(port, _to_openvino(feed[_name(port, feed)]))
            self.request.infer()
        except Exception as error:
            # A request that has failed once may keep its half-set shapes.
            self.request = self.model.create_infer_request()
            raise Refused(_reason(error)) from error
        return {
            name: _from_openvino(self.request.get_tensor(port))
            for port in self.model.outputs
            for name in port.get_names()
        }

    def ran(self) -> dict[str, str]:
        return dict(self.facts)


def _name(port: Any, feed: Tensors) -> str:
    """A port also takes the names of the tensors that were merged into it."""
    if names := port.get_names() & feed.keys():
        return str(names.pop())
    raise LookupError(f"an input has lost its name, and is now called {port.get_any_name()}")


def _to_openvino(array: Array) -> Any:
    if array.dtype.name != "bfloat16":
        return ov.Tensor(array.copy())
    tensor = ov.Tensor(ov.Type.bf16, array.shape)
    tensor.data.view(np.uint16)[...] = array.view(np.uint16)
    return tensor


def _from_openvino(tensor: Any) -> Array:
    array = np.array(tensor.data)
    return array.view(numpy_type("bfloat16")) if tensor.element_type == ov.Type.bf16 else array


def _reason(error: Exception) -> str:
    return " ".join(re.sub(r"(Exception from|failed at) \S+:\d+:", "", str(error)).split())
