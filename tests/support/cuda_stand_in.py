"""ONNX Runtime's real CUDA provider on a GPU that computes nothing.

Placement, refusals and the choice of kernel are the provider's own. The values mean nothing.
"""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

from needs import TOOLS

_PROVIDERS = TOOLS / "ort-gpu/onnxruntime/capi"
_SOURCE = Path(__file__).with_suffix(".c")
_WHEEL = "site/nvidia/cu13/lib"
_LIBRARIES = {
    "driver/libcuda.so.1": r"cu[A-Z]",
    f"{_WHEEL}/libcudart.so.13": r"_*cuda[A-Z]",
    f"{_WHEEL}/libcublas.so.13": r"cublas(?!Lt)",
    f"{_WHEEL}/libcublasLt.so.13": r"cublasLt",
    f"{_WHEEL}/libcurand.so.10": r"curand",
    "site/nvidia/cudnn/lib/libcudnn.so.9": r"cudnn",
}


def install(folder):
    """An environment with a driver, and the other libraries where pip's wheels put them."""
    provider = _PROVIDERS / "libonnxruntime_providers_cuda.so"
    linked = subprocess.check_output(["nm", "--dynamic", "--undefined-only", provider])
    looked_up = re.findall(rb"\0(cudnn\w+)(?=\0)", provider.read_bytes())
    names = {name.decode() for name in (*re.findall(rb" U (\w+)", linked), *looked_up)}
    for library, pattern in _LIBRARIES.items():
        _build(folder / library, [name for name in names if re.match(pattern, name)])
    path = os.pathsep.join([str(folder / "site"), str(TOOLS / "ort-gpu")])
    return {"PYTHONPATH": path, "LD_LIBRARY_PATH": str(folder / "driver")}


def add_tensorrt(folder):
    """A package that loads empty libraries of TensorRT's names, as pip's loads the real ones."""
    libraries = [folder / "site/tensorrt" / f"lib{n}.so.10" for n in ("nvinfer", "nvonnxparser")]
    for library in libraries:
        _build(library, [])
    loading = "".join(f"ctypes.CDLL({str(library)!r})\n" for library in libraries)
    (folder / "site/tensorrt/__init__.py").write_text(f"import ctypes\n{loading}")


def _build(library, calls):
    library.parent.mkdir(parents=True, exist_ok=True)
    defaults = library.with_suffix(".c")
    defaults.write_text(
        "".join(f"__attribute__((weak)) int {c}() {{ return 0; }}\n" for c in calls)
    )
    linking = f"-Wl,-soname,{library.name},--default-symver"
    headers = Path(sysconfig.get_path("purelib"), "nvidia/cu13/include")
    command = ["gcc", "-shared", "-fPIC", "-I", headers, linking, _SOURCE, defaults, "-o", library]
    subprocess.run(command, check=True)
    defaults.unlink()
