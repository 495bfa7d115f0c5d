"""Every runtime by name. Other packages add theirs through the `attncheck.runtimes` entry point."""

import io
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

from ..spec.artefacts import Artefact
from ..spec.dtypes import DEFAULT_DTYPES
from .base import Caller, Options, Runner, RunnerError, Runtime, Unavailable

_WITH_TF32 = (*DEFAULT_DTYPES, "tf32")
_NO_BFLOAT16 = ("float32", "float16")
_OPTIMISED_OR_NOT = ("", "noopt")
_DEFAULT_OR_DECOMPOSABLE = ("", "decomposable")
_QUIET = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "POLYGRAPHY_AUTOINSTALL_DEPS": "0",
}


def _lazy(module: str, name: str, *arguments: str) -> Callable[[Options], Runner]:
    def open_runner(options: Options) -> Runner:
        runner: Runner = getattr(import_module(module, __package__), name)(*arguments, options)
        return runner

    return open_runner


BUILT_IN = (
    Runtime(
        "ort-cpu",
        _lazy(".ort", "OrtRunner", "CPUExecutionProvider"),
        "install the [cpu] extra: pip install onnxruntime",
        _NO_BFLOAT16,
        _OPTIMISED_OR_NOT,
    ),
    Runtime(
        "ort-cuda",
        _lazy(".ort", "OrtRunner", "CUDAExecutionProvider"),
        "needs an NVIDIA GPU with its driver, and the [gpu] extra in place of [cpu]",
        _WITH_TF32,
        _OPTIMISED_OR_NOT,
        environment={"ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO": "1"},
        needs_gpu=True,
    ),
    Runtime(
        "ort-tensorrt",
        _lazy(".ort", "OrtRunner", "TensorrtExecutionProvider"),
        "needs an NVIDIA GPU, the [gpu] extra and TensorRT 10 (the provider cannot use 11)",
        # The provider has no option for TF32, so only the driver's switch keeps float32 honest.
        environment={"NVIDIA_TF32_OVERRIDE": "0"},
        needs_gpu=True,
        builds_engines=True,
        times_kernels=True,
    ),
    Runtime(
        "tensorrt",
        _lazy(".trt", "TrtRunner", "tensorrt"),
        "needs an NVIDIA GPU with its driver, and the [tensorrt] extra",
        _WITH_TF32,
        _DEFAULT_OR_DECOMPOSABLE,
        environment={"POLYGRAPHY_USE_TENSORRT_RTX": "0"},
        needs_gpu=True,
        builds_engines=True,
        times_kernels=True,
    ),
    Runtime(
        "tensorrt-rtx",
        _lazy(".trt", "TrtRunner", "tensorrt_rtx"),
        "needs an NVIDIA RTX GPU and the [tensorrt-rtx] extra; --build-only works without the GPU",
        _WITH_TF32,
        _DEFAULT_OR_DECOMPOSABLE,
        environment={"POLYGRAPHY_USE_TENSORRT_RTX": "1"},
        needs_gpu=True,
        builds_engines=True,
    ),
    Runtime(
        "openvino",
        _lazy(".ov", "OpenVinoRunner"),
        "install the [openvino] extra: pip install openvino",
    ),
    Runtime(
        "ort-webgpu",
        _lazy(".ort", "OrtRunner", "WebGpuExecutionProvider"),
        "needs the [webgpu] extra, and a GPU or software Vulkan",
        _NO_BFLOAT16,
        _OPTIMISED_OR_NOT,
        environment={"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"},
    ),
    Runtime("onnx-reference", _lazy(".onnx_reference", "ReferenceRunner"), "pip install onnx"),
    Runtime(
        "torch-cpu",
        _lazy(".sdpa", "TorchRunner", "cpu"),
        "pip install torch",
        variants=("math", "flash"),
        takes=Artefact.CALL,
    ),
    Runtime(
        "torch-cuda",
        _lazy(".sdpa", "TorchRunner", "cuda"),
        "needs an NVIDIA GPU with its driver, and a CUDA build of torch",
        _WITH_TF32,
        ("math", "flash", "efficient", "cudnn"),
        takes=Artefact.CALL,
        needs_gpu=True,
    ),
)


@cache
def runtimes() -> dict[str, Runtime]:
    added = [point.load() for point in entry_points(group="attncheck.runtimes")]
    return {runtime.name: runtime for runtime in (*BUILT_IN, *added)}


def open_runner(runtime: Runtime, options: Options) -> Runner | Caller:
    """Open a runtime with telemetry off. Raises Unavailable if it cannot run here."""
    os.environ.update({**_QUIET, **(runtime.environment or {})})
    said = _Echo()
    try:
        with redirect_stderr(said):
            return runtime.open(options)
    except RunnerError:
        raise
    except Exception as error:
        # A library that was built for NumPy 1 raises an empty error, and prints the reason.
        reason = str(error) or said.getvalue().strip().partition("\n\n")[0]
        raise Unavailable(f"{type(error).__name__}: {reason}") from error


class _Echo(io.StringIO):
    """Standard error, with a copy of what was written to it."""

    def __init__(self) -> None:
        super().__init__()
        self._stream = sys.stderr

    def write(self, text: str) -> int:
        self._stream.write(text)
        return super().write(text)
