"""ONNX Runtime, on one execution provider, with proof from the profile of where attention ran."""

import ctypes
import json
import os
import platform
import re
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from ..spec.dtypes import Array, Tensors, numpy_type
from .base import Fallback, Graph, Options, Refused, Unavailable, Unsupported

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_TENSORRT = "TensorrtExecutionProvider"
_WEBGPU = "WebGpuExecutionProvider"
_ONNX_BFLOAT16 = 16
_ATTENTION_WORK = re.compile("Attention|MatMul|Gemm|Einsum|Softmax")
_DECLARED = re.compile("Could not find an implementation|not implemented for")
_TYPE_NAMES = {"float": "float32", "float16": "float16", "bfloat16": "bfloat16"}


class OrtRunner:
    def __init__(self, provider: str, options: Options) -> None:
        self.provider, self.options = provider, options
        ort.set_default_logger_severity(3)
        if provider == _WEBGPU:
            self.device = _webgpu_device()
        elif provider not in ort.get_available_providers():
            raise Unavailable(f"this build of ONNX Runtime {ort.__version__} has no {provider}")
        elif provider != _CPU:
            ort.preload_dlls()

    def describe(self) -> dict[str, str]:
        device = f"{platform.machine()} CPU" if self.provider == _CPU else "CUDA device 0"
        if self.provider == _WEBGPU:
            kind = self.device.device.type.name
            device = f"{self.device.device.vendor} {kind}, WebGPU"
        return {"version": ort.__version__, "device": device}

    def load(self, graph: Graph, dtype: str) -> "OrtSession":
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = self.options.threads
        settings.log_severity_level = 4
        if self.options.variant == "noopt":
            settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if self.options.frugal:
            settings.enable_cpu_mem_arena = settings.enable_mem_pattern = False
            settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers: list[tuple[str, dict[str, str]]] | None = None
        if self.provider == _WEBGPU:
            settings.add_provider_for_devices([self.device], {})
        else:
            providers = [(self.provider, self._provider_options(dtype))]
        session = OrtSession(graph, settings, providers, self.provider, dtype)
        if self.provider == _WEBGPU:
            session.facts["adapter"] = self.device.device.type.name
        return session

    def _provider_options(self, dtype: str) -> dict[str, str]:
        if self.provider == _CUDA:
            return {"use_tf32": str(int(dtype == "tf32"))}
        if self.provider == _TENSORRT:
            # The provider's networks are weakly typed: without these, half graphs run in float32.
            flags = {"float16": "trt_fp16_enable", "bfloat16": "trt_bf16_enable"}
            return {flags[dtype]: "True"} if dtype in flags else {}
        return {}


class OrtSession:
    def __init__(
        self, graph: Graph, settings: Any, providers: Any, provider: str, dtype: str
    ) -> None:
        self.provider = provider
        self.facts = {"provider": provider}
        if provider in (_CUDA, _TENSORRT):
            self.facts["tf32"] = "on" if dtype == "tf32" else "off"
        self.strays: list[str] = []
        # A float32 graph on the CPU can land nowhere else and be computed in nothing else.
        self.profiling = provider != _CPU or dtype != "float32"
        if self.profiling:
            folder = tempfile.TemporaryDirectory(prefix="attncheck-")
            weakref.finalize(self, folder.cleanup)
            settings.enable_profiling = True
            settings.profile_file_prefix = str(Path(folder.name, "profile"))
        else:
            self.facts["compute"] = "float32"
        try:
            self.session = ort.InferenceSession(graph, settings, providers, enable_fallback=0)
        except Exception as error:
            raise _refusal(error) from error
        if self.session.get_providers()[0] != provider:
            raise Fallback(f"ONNX Runtime could not start {provider} and chose the CPU instead")
        ends = (*self.session.get_inputs(), *self.session.get_outputs())
        self.has_bfloat16 = any(end.type == "tensor(bfloat16)" for end in ends)
        self.outputs = [output.name for output in self.session.get_outputs()]

    def run(self, feed: Tensors) -> Tensors:
        try:
            if self.provider == _CUDA:
                with _noting_cuda_kernel(self.facts):
                    arrays = self._run(feed)
            else:
                arrays = self._run(feed)
        except Exception as error:
            raise _refusal(error) from error
        if self.profiling:
            self._read_profile()
        if self.strays:
            raise Fallback(f"{', '.join(self.strays)}, not on {self.provider}")
        return dict(zip(self.outputs, arrays, strict=True))

    def ran(self) -> dict[str, str]:
        return dict(self.facts)

    def _run(self, feed: Tensors) -> list[Array]:
        if not self.has_bfloat16:
            return list(self.session.run(self.outputs, feed))
        values = {name: _to_ort(array) for name, array in feed.items()}
        return [_from_ort(out) for out in self.session.run_with_ort_values(self.outputs, values)]

    def _read_profile(self) -> None:
        self.profiling = False
        events = json.loads(Path(self.session.end_profiling()).read_bytes())
        nodes = [e["args"] for e in events if _ATTENTION_WORK.search(e["args"].get("op_name", ""))]
        self.strays = sorted(
            {
                f"{node['op_name']} ran on {node['provider']}"
                for node in nodes
                if node.get("provider", self.provider) != self.provider
            }
        )
        types = {
            name for node in nodes for end in node.get("input_type_shape", [])[:1] for name in end
        }
        if compute := sorted(_TYPE_NAMES[name] for name in types & _TYPE_NAMES.keys()):
            self.facts["compute"] = "+".join(compute)
        if fused := sorted({node["op_name"] for node in nodes if "Attention" in node["op_name"]}):
            self.facts.setdefault("kernel", "+".join(fused))


@cache
def _webgpu_device() -> Any:
    import onnxruntime_ep_webgpu

    ort.register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())
    for device in ort.get_ep_devices():
        if device.ep_name == _WEBGPU:
            return device
    raise Unavailable("ONNX Runtime found no device for WebGPU")


@contextmanager
def _noting_cuda_kernel(facts: dict[str, str]) -> Iterator[None]:
    """The CUDA provider names the attention kernel that it chose only on standard output."""
    with tempfile.TemporaryFile() as capture:
        saved = os.dup(1)
        os.dup2(capture.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(saved, 1)
            os.close(saved)
        capture.seek(0)
        if kernels := sorted(set(re.findall(rb"SdpaKernel=(\w+)", capture.read()))):
            facts["kernel"] = b"+".join(kernels).decode().lower()


def _to_ort(array: Array) -> Any:
    if array.dtype.name != "bfloat16":
        return ort.OrtValue.ortvalue_from_numpy(array)
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), _ONNX_BFLOAT16)


def _from_ort(value: Any) -> Array:
    if value.element_type() != _ONNX_BFLOAT16:
        return np.array(value.numpy())
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(data, numpy_type("bfloat16")).reshape(value.shape())


def _refusal(error: Exception) -> Refused | Unsupported:
    """With the message, less the error code and the C++ signature that come before it."""
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
    text = re.sub(r"\S*/\w+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? ", "", text)
    return Unsupported(text) if _DECLARED.search(text) else Refused(text)
