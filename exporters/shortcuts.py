"""Work that torch.onnx.export would do again for every graph, done once.

They reach into PyTorch, and a release without these functions is merely slower. A test holds the
graphs to those of an untouched process, byte for byte.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from importlib import import_module
from typing import Any

import torch


@dataclass
class Trace:
    """Tracing and decomposing are four fifths of an export. Routes that export one module with
    another opset or translation need only the last fifth."""

    captured: Any = None
    decomposed: Any = None


_current: list[Trace] = []


@lru_cache(maxsize=4)
def _trace_for(key: Hashable) -> Trace:
    return Trace()


@contextmanager
def traced_once(module: torch.nn.Module, key: Hashable) -> Iterator[Any]:
    """What to export in this block: the module, or the trace of a recent one with the same key."""
    _current.append(trace := _trace_for(key))
    try:
        yield module if trace.captured is None else trace.captured
    finally:
        _current.clear()


def _remembering(decompose: Callable[..., Any]) -> Callable[..., Any]:
    def once(captured: Any, **options: Any) -> Any:
        trace = _current[0] if _current else Trace()
        if trace.captured is None:
            trace.decomposed, trace.captured = decompose(captured, **options), captured
        return trace.decomposed

    return once


def install() -> None:
    exporter = "onnx._internal.exporter"
    # Every export lists and parses PyTorch's operators again, and they do not change.
    _wrap(f"{exporter}._registration", "onnxscript_apis.get_torchlib_ops", cache)
    _wrap(f"{exporter}._registration", "_schemas.op_signature_from_function", cache)
    _wrap("_export.utils", "_materialize_cpp_cia_ops", cache)
    _wrap(f"{exporter}._core", "_prepare_exported_program_for_export", _remembering)
    # With symbolic sizes, this cache costs more than it saves.
    _wrap("_dynamo.config", "fake_tensor_cache_enabled", lambda _: False)


def _wrap(module: str, attribute: str, wrapper: Callable[[Any], Any]) -> None:
    with suppress(ImportError, AttributeError):
        *path, name = attribute.split(".")
        owner = reduce(getattr, path, import_module(f"torch.{module}"))
        setattr(owner, name, wrapper(getattr(owner, name)))
