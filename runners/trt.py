"""TensorRT 10, 11 and RTX. We build the engines; Polygraphy executes them."""

import ctypes
import sys
import weakref
from typing import Any

import numpy as np
from polygraphy.backend.trt import TrtRunner as Executor
from polygraphy.backend.trt import engine_from_bytes
from polygraphy.common import FormattedArray

from ..spec.dtypes import Tensors, numpy_type
from .base import Graph, Options, Refused, Unavailable
from .trt_build import Builder, Engine, Profile, covering_profile


class TrtRunner:
    def __init__(self, module: str, options: Options) -> None:
        self.builder = Builder(module, options.store)
        self.build_only = options.build_only
        self.device = "none: engines are only built" if self.build_only else _gpu_name()

    def describe(self) -> dict[str, str]:
        return {"version": self.builder.trt.__version__, "device": self.device}

    def load(self, graph: Graph, dtype: str) -> "TrtSession":
        return TrtSession(self, graph, dtype == "tf32")


class TrtSession:
    def __init__(self, runner: TrtRunner, graph: Graph, tf32: bool) -> None:
        self.runner, self.graph, self.tf32 = runner, graph, tf32
        network, _parser = runner.builder.parse(graph)
        self.axes = {
            tensor.name: [
                tensor.get_dimension_name(axis) if size < 0 else None
                for axis, size in enumerate(tensor.shape)
            ]
            for tensor in map(network.get_input, range(network.num_inputs))
        }
        self.engines: dict[Profile, Engine] = {}
        self.executors: dict[Profile, Any] = {}
        self.facts = {"provider": runner.builder.trt.__name__, "tf32": "on" if tf32 else "off"}

    def run(self, feed: Tensors) -> Tensors:
        shapes = {name: feed[name].shape for name in self.axes}
        try:
            engine = self._engine(profile := covering_profile(self.axes, shapes))
        except Refused:
            # The graph may tie sizes together in ways that its axes' names do not tell.
            engine = self._engine(profile := tuple((n, s, s) for n, s in shapes.items()))
        self.facts["kernel"] = "fused attention" if engine.fused else "unfused"
        if self.runner.build_only:
            raise Unavailable("the engine was built, not executed")
        try:
            if profile not in self.executors:
                executor = Executor(engine_from_bytes(engine.plan))
                executor.activate()
                weakref.finalize(self, executor.deactivate)
                self.executors[profile] = executor
            return self._execute(self.executors[profile], feed)
        except Exception as error:
            raise Refused(f"execution: {error}") from error

    def ran(self) -> dict[str, str]:
        return dict(self.facts)

    def _engine(self, profile: Profile) -> Engine:
        if profile not in self.engines:
            build = self.runner.builder.build
            self.engines[profile] = build(self.graph, profile, self.tf32, self.runner.device)
        return self.engines[profile]

    def _execute(self, executor: Any, feed: Tensors) -> Tensors:
        # Raw bytes in and out, because Polygraphy takes no bfloat16 NumPy arrays.
        raw = {
            name: FormattedArray(feed[name].reshape(-1).view(np.uint8), feed[name].shape)
            for name in self.axes
        }
        outputs = {}
        for name, out in executor.infer(raw, check_inputs=False, return_raw_buffers=True).items():
            kind = executor.engine.get_tensor_dtype(name)
            dtype = (
                numpy_type("bfloat16")
                if kind.name == "BF16"
                else self.runner.builder.trt.nptype(kind)
            )
            # Polygraphy reuses its buffers, so the outputs are copied.
            outputs[name] = out.array.view(dtype).reshape(tuple(out.shape)).copy()
        return outputs


def _gpu_name() -> str:
    """The name of CUDA device 0, from the driver: TensorRT-RTX builds happily without one."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise Unavailable(f"no NVIDIA driver: {error}") from error
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    status = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0)
    if status := status or driver.cuDeviceGetName(name, len(name), device):
        raise Unavailable(f"the NVIDIA driver finds no usable GPU (CUDA error {status})")
    return name.value.decode()
