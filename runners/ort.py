"""ONNX Runtime, on one execution provider, with proof from the profile of where attention ran."""

import ctypes
import hashlib
import math
import platform
import re
import sys
import tempfile
import uuid
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from ..spec.dtypes import Array, Tensors, numpy_type
from .base import Graph, Options, Unavailable
from .cuda import first_gpu
from .native_output import STDERR, STDOUT, Printed, captured
from .nvidia_wheels import load_tensorrt_wheel, load_wheels_for_onnx_runtime
from .ort_limits import CPU, CUDA, TENSORRT, WEBGPU, Stray, fallback, reason_in, refusal
from .ort_profile import read_placement

_ONNX_BFLOAT16 = 16
_ERRORS_ONLY, _SILENT = 3, 4


class OrtRunner:
    def __init__(self, provider: str, options: Options) -> None:
        self.provider, self.options = provider, options
        ort.set_default_logger_severity(_ERRORS_ONLY)
        self.device = f"{platform.machine()} CPU"
        if provider == WEBGPU:
            adapter = _webgpu_device().device
            self.device = f"{adapter.vendor} {adapter.type.name}, WebGPU"
        elif provider not in ort.get_available_providers():
            raise Unavailable(f"this build of ONNX Runtime {ort.__version__} has no {provider}")
        elif provider != CPU:
            self.device = "CUDA device 0"
            with suppress(Unavailable):  # The provider is the judge of that.
                self.device = first_gpu().name
            _load_nvidia_libraries(provider)

    def describe(self) -> dict[str, str]:
        return {"version": ort.__version__, "device": self.device}

    def load(self, graph: Graph, dtype: str) -> "OrtSession":
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = self.options.threads
        settings.log_severity_level = _SILENT
        if self.options.variant == "noopt":
            settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Other workers need the cores that idle threads would spin on.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if self.options.frugal:
            settings.enable_cpu_mem_arena = settings.enable_mem_pattern = False
        if self.provider == WEBGPU:
            settings.add_provider_for_devices([_webgpu_device()], {})
            session = OrtSession(self, graph, dtype, settings, None)
            session.facts["adapter"] = _webgpu_device().device.type.name
            return session
        providers = [(self.provider, self._provider_options(graph, dtype))]
        return OrtSession(self, graph, dtype, settings, providers)

    def _provider_options(self, graph: Graph, dtype: str) -> dict[str, str]:
        if self.provider == CUDA:
            return {"use_tf32": str(int(dtype == "tf32"))}
        if self.provider != TENSORRT:
            return {}
        # The provider's networks are weakly typed: without these, half graphs run in float32.
        flags = {"float16": "trt_fp16_enable", "bfloat16": "trt_bf16_enable"}
        precision = {flags[dtype]: "True"} if dtype in flags else {}
        return precision | _tensorrt_caches(graph)


class OrtSession:
    def __init__(
        self, runner: OrtRunner, graph: Graph, dtype: str, settings: Any, providers: Any
    ) -> None:
        self.provider, self.discards_values = runner.provider, runner.options.build_only
        self.facts = {"provider": self.provider}
        if self.provider in (CUDA, TENSORRT):
            self.facts["tf32"] = "on" if dtype == "tf32" else "off"
        self.strays: list[Stray] = []
        # A float32 graph on the CPU can land nowhere else and be computed in nothing else.
        self.profiling = self.provider != CPU or dtype != "float32"
        if self.profiling:
            settings.enable_profiling = True
            settings.profile_file_prefix = str(Path(_scratch().name, uuid.uuid4().hex))
        else:
            self.facts["compute"] = "float32"
        self.session = _open_session(graph, settings, providers, self.provider)
        ends = (*self.session.get_inputs(), *self.session.get_outputs())
        self.has_bfloat16 = any(end.type == "tensor(bfloat16)" for end in ends)
        self.outputs = [output.name for output in self.session.get_outputs()]
        self.cuda_kernels: list[str] = []

    def run(self, feed: Tensors) -> Tensors:
        try:
            arrays = self._run_on_cuda(feed) if self.provider == CUDA else self._run(feed)
        except Exception as error:
            raise refusal(error) from error
        if self.profiling:
            self.profiling = False
            profile = Path(self.session.end_profiling())
            self.strays, facts = read_placement(profile, self.provider)
            profile.unlink()
            self.facts |= facts
        if self.strays:
            raise fallback(self.provider, self.strays)
        if self.discards_values:
            raise Unavailable("the graph was placed and launched, and its outputs not judged")
        return dict(zip(self.outputs, arrays, strict=True))

    def ran(self) -> dict[str, str]:
        chosen = {"kernel": "+".join(self.cuda_kernels)} if self.cuda_kernels else {}
        return self.facts | chosen

    def _run_on_cuda(self, feed: Tensors) -> list[Array]:
        """The provider names the attention kernel that it chose only on standard output."""
        try:
            with captured(STDOUT) as printed:
                return self._run(feed)
        finally:
            names = re.findall(r"SdpaKernel=(\w+)", printed.text)
            self.cuda_kernels = sorted({name.lower() for name in names})

    def _run(self, feed: Tensors) -> list[Array]:
        if not self.has_bfloat16:
            return list(self.session.run(self.outputs, feed))
        values = {name: _to_ort(array) for name, array in feed.items()}
        return [_from_ort(out) for out in self.session.run_with_ort_values(self.outputs, values)]


def _open_session(graph: Graph, settings: Any, providers: Any, provider: str) -> Any:
    session = None
    # Only its log says why a provider did not start.
    with captured(STDERR) if provider in (CUDA, TENSORRT) else nullcontext(Printed()) as log:
        try:
            session = ort.InferenceSession(graph, settings, providers, enable_fallback=0)
        except Exception as error:
            if "Please install TensorRT libraries" not in str(error):
                raise refusal(error) from error
    if session is None or session.get_providers()[0] != provider:
        why = re.sub(r"\x1b\[[\d;]*m", "", log.text).rpartition("with error: ")[2]
        raise Unavailable(f"ONNX Runtime could not start {provider}: {reason_in(why)}")
    session.disable_fallback()
    return session


def _load_nvidia_libraries(provider: str) -> None:
    load_wheels_for_onnx_runtime()
    if sys.platform == "win32" and hasattr(ort, "preload_dlls"):
        ort.preload_dlls()
    if provider == TENSORRT:
        load_tensorrt_wheel()


def _tensorrt_caches(graph: Graph) -> dict[str, str]:
    """A graph is loaded again after a wrong value, and need not be built again."""
    folder = Path(_scratch().name)
    options = {"trt_timing_cache_enable": "True", "trt_timing_cache_path": str(folder)}
    if isinstance(graph, bytes):
        # The provider tells graphs apart only by the names in them, which ours share.
        own = folder / hashlib.sha256(graph).hexdigest()
        own.mkdir(exist_ok=True)
        options |= {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(own)}
    return options


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="attncheck-")


@cache
def _webgpu_device() -> Any:
    import onnxruntime_ep_webgpu

    ort.register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())
    for device in ort.get_ep_devices():
        if device.ep_name == WEBGPU:
            return device
    raise Unavailable("ONNX Runtime found no device for WebGPU")


def _to_ort(array: Array) -> Any:
    if array.dtype.name != "bfloat16":
        return ort.OrtValue.ortvalue_from_numpy(array)
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), _ONNX_BFLOAT16)


def _from_ort(value: Any) -> Array:
    if value.element_type() != _ONNX_BFLOAT16:
        return np.array(value.numpy())
    dtype, shape = numpy_type("bfloat16"), value.shape()
    data = ctypes.string_at(value.data_ptr(), math.prod(shape) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape)
