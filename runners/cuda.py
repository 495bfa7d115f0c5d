"""What the NVIDIA driver says of the GPU, and which errors leave it unusable."""

import ctypes
import re
import sys
from typing import NamedTuple

from .base import Unavailable

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
"""Of CUdevice_attribute."""
# After a fault in a kernel, every call fails until the process ends. Each library words that in
# its own way, and some hide the code, so any error of theirs counts: a restart costs little.
_DEVICE_ERROR = re.compile(
    r"CUDA (runtime |driver )?(error|failure)|cudaError|CUDA_ERROR_|CU(BLAS|DNN)(_STATUS_| failure)"
    r"|execute_async|enqueueV3|illegal (memory access|instruction)|misaligned address"
    r"|device-side assert|launch failure",
    re.IGNORECASE,
)


class Gpu(NamedTuple):
    name: str
    capability: int
    """Such as 89 for compute capability 8.9."""


def first_gpu() -> Gpu:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise Unavailable(f"no NVIDIA driver: {error}") from error

    def ask(call: str, *arguments: object) -> None:
        if not hasattr(driver, call):
            raise Unavailable(f"the NVIDIA driver has no {call}")
        if status := getattr(driver, call)(*arguments):
            raise Unavailable(f"the NVIDIA driver finds no usable GPU (CUDA error {status})")

    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    ask("cuInit", 0)
    ask("cuDeviceGet", ctypes.byref(device), 0)
    ask("cuDeviceGetName", name, len(name), device)
    ask("cuDeviceGetAttribute", ctypes.byref(major), _CAPABILITY_MAJOR, device)
    ask("cuDeviceGetAttribute", ctypes.byref(minor), _CAPABILITY_MINOR, device)
    return Gpu(name.value.decode(), 10 * major.value + minor.value)


def may_be_sticky(message: str) -> bool:
    """Whether the process that gave this error must not be used again."""
    return bool(_DEVICE_ERROR.search(message))
