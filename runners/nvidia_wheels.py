"""Finding the CUDA and TensorRT libraries that pip installed.

A library in LD_LIBRARY_PATH is the user's choice, and wins. Reproducers carry a copy of this file.
"""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path


def wheel_folders() -> list[Path]:
    """CUDA 13's wheels share nvidia/cu13/lib. Each earlier one has a folder of its own."""
    return [folder for site in sys.path for folder in sorted(Path(site).glob("nvidia/*/lib"))]


def show_wheels_to_polygraphy() -> None:
    """It looks for the CUDA runtime in LD_LIBRARY_PATH, which it reads only when it needs it."""
    known = [os.environ.get("LD_LIBRARY_PATH", ""), *map(str, wheel_folders())]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, known))


def load_wheels_for_onnx_runtime() -> None:
    """Its providers ask for libraries by name, which finds only those that are already loaded."""
    chosen = [
        Path(part) for part in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if part
    ]
    first_of_each: dict[str, Path] = {}
    for name in ("cudart", "cublasLt", "cublas", "curand", "cufft", "nvrtc", "cudnn"):
        for folder in wheel_folders():
            for library in folder.glob(f"lib{name}.so.*"):
                if not any((own / library.name).exists() for own in chosen):
                    first_of_each.setdefault(library.name, library)
    for library in first_of_each.values():
        with suppress(OSError):  # The provider says so, if it needs that one.
            ctypes.CDLL(str(library))


def load_tensorrt_wheel() -> None:
    """The package loads its libraries as it is imported. A system's TensorRT needs no help."""
    with suppress(ImportError):
        __import__("tensorrt")
