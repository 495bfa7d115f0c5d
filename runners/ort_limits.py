"""Telling the limits that ONNX Runtime declares from its faults."""

import re
from typing import NamedTuple

from .base import Fallback, Refused, RunnerError, Unavailable, Unsupported

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
WEBGPU = "WebGpuExecutionProvider"

_LACKING = {
    r"Opset (\d+) is under development.*?till opset (\d+)": (
        r"this release of ONNX Runtime has opsets up to \2, and the graph needs \1"
    ),
    r"Unsupported model IR version: (\d+), max supported IR version: (\d+)": (
        r"this release of ONNX Runtime reads IR versions up to \2, and the graph has \1"
    ),
    r"(?:No Op registered for (\w+)|(\S+)\(-?\d+\) is not a registered function/op)": (
        r"this release of ONNX Runtime has no operator \1\2"
    ),
    r"Provider type for (\w+) node with name .* is not set": (
        r"no provider has a kernel for \1 in this type"
    ),
}
"""Its words for what a release or a provider does not have, and ours."""
_NOT_IMPLEMENTED = re.compile(
    "NOT_IMPLEMENTED|Could not find an implementation|not implemented for"
)
_WEAKLY_TYPED = "the provider builds weakly typed networks, in which TensorRT takes no Attention"
_NO_PARSER = "TensorRT's parser does not know ONNX Runtime's own operators"
_NOT_TAKEN = {
    (CUDA, "GroupQueryAttention", "float32"): "its GroupQueryAttention has no float32 kernel",
    (TENSORRT, "Attention", None): _WEAKLY_TYPED,
    (TENSORRT, "MultiHeadAttention", None): _NO_PARSER,
    (TENSORRT, "GroupQueryAttention", None): _NO_PARSER,
}
"""By provider, operator and dtype. It is asked only once the provider has really passed one by."""


class Stray(NamedTuple):
    """A part of attention that ran on another provider than the one named."""

    operator: str
    dtype: str | None
    provider: str


def refusal(error: Exception) -> RunnerError:
    whole = " ".join(str(error).split())
    if "cuDNN is unavailable" in whole:  # The provider starts without it, and loads it late.
        return Unavailable(reason_in(whole).rpartition("Status Message: ")[2])
    for pattern, plainly in _LACKING.items():
        if found := re.search(pattern, whole):
            return Unsupported(found.expand(plainly))
    return (Unsupported if _NOT_IMPLEMENTED.search(whole) else Refused)(reason_in(whole))


def reason_in(message: str) -> str:
    """Without the error code and the C++ signature that come before it."""
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(message.split()))
    return re.sub(r"\S*/\w+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? ", "", text)


def fallback(provider: str, strays: list[Stray]) -> Fallback | Unsupported:
    reasons = [
        _NOT_TAKEN.get((provider, stray.operator, stray.dtype))
        or _NOT_TAKEN.get((provider, stray.operator, None))
        for stray in strays
    ]
    if all(reasons):
        return Unsupported(f"{provider} leaves this to another: {reasons[0]}")
    told = dict.fromkeys(f"{stray.operator} ran on {stray.provider}" for stray in strays)
    return Fallback(f"{', '.join(told)}, not on {provider}")
