"""Parse and build with TensorRT 10, 11 or RTX, whose Python modules share this much of an API."""

import hashlib
import re
import zlib
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from .base import Graph, Refused, Store, Unavailable, Unsupported

Shape = tuple[int, ...]
Profile = tuple[tuple[str, Shape, Shape], ...]
"""For each input, its smallest and largest shape."""

# Attention fuses only where these are known at build time, so each value gets its own engine.
_PINNED_AXES = {"heads", "kv_heads", "head_size", "value_size", "half_size", "positions"}
_MASK = "mask_"
"""Starts the name of an axis that is either 1 or that of the scores with the rest of its name."""
_NO_DRIVER = re.compile("CUDA error 35|cudaError 35|driver version is insufficient|catchCudaError")
# The limits that TensorRT documents for its attention layer and for the Attention operator.
_DECLARED = re.compile(
    "TensorRT only supports|not supported in TensorRT|mask cannot be used together"
    "|Key and Value must have the same shape at dimension 3"
)


@dataclass(frozen=True)
class Engine:
    plan: bytes
    fused: bool


class Builder:
    def __init__(self, module: str, store: Store) -> None:
        self.trt, self.store = import_module(module), store
        self.log: list[tuple[Any, str]] = []
        log = self.log

        class Logger(self.trt.ILogger):  # type: ignore[misc,name-defined]
            def log(self, severity: Any, message: str) -> None:
                log.append((severity, message))

        self.logger = Logger()
        try:
            self.builder = self.trt.Builder(self.logger)
        except (TypeError, RuntimeError) as error:
            raise Unavailable(f"TensorRT cannot start: {self._errors() or error}") from error

    def parse(self, graph: Graph) -> tuple[Any, Any]:
        """The network, and the parser, which owns the weights and so must outlive the build."""
        self.log.clear()
        flag = self.trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED
        network = self.builder.create_network(1 << int(flag))
        parser = self.trt.OnnxParser(network, self.logger)
        parsed = (
            parser.parse(graph) if isinstance(graph, bytes) else parser.parse_from_file(str(graph))
        )
        if not parsed:
            reasons = [parser.get_error(i).desc() for i in range(parser.num_errors)]
            raise _refusal("parser", _joined(reasons) or self._errors())
        for layer in map(network.get_layer, range(network.num_layers)):
            if layer.type.name == "ATTENTION_INPUT":
                # Otherwise the build fails wherever no fused kernel fits, as in float32.
                layer.__class__ = self.trt.IAttentionInputLayer
                layer.attention.decomposable = True
        return network, parser

    def build(self, graph: Graph, profile: Profile, tf32: bool, device: str) -> Engine:
        """An engine for the profile. Only graphs given as bytes are known well enough to cache."""
        target = f"{self.trt.__name__} {self.trt.__version__} {device}"
        if not isinstance(graph, bytes):
            return self._build(graph, profile, tf32, target)
        key = f"engine {target} {tf32} {profile} {hashlib.sha256(graph).hexdigest()}"
        if stored := self.store.get(key):
            return Engine(zlib.decompress(stored[1:]), bool(stored[0]))
        engine = self._build(graph, profile, tf32, target)
        self.store.put(key, bytes([engine.fused]) + zlib.compress(engine.plan, 1))
        return engine

    def _build(self, graph: Graph, profile: Profile, tf32: bool, target: str) -> Engine:
        network, _parser = self.parse(graph)
        config = self.builder.create_builder_config()
        flags = self.trt.BuilderFlag
        (config.set_flag if tf32 else config.clear_flag)(flags.TF32)
        # Without it, rewrites may hide a NaN that the graph computes.
        config.set_flag(flags.STRICT_NANS)
        config.profiling_verbosity = self.trt.ProfilingVerbosity.DETAILED
        shapes = self.builder.create_optimization_profile()
        for name, smallest, largest in profile:
            shapes.set_shape(name, smallest, largest, largest)
        config.add_optimization_profile(shapes)
        timings = config.create_timing_cache(self.store.get(f"timings {target}") or b"")
        config.set_timing_cache(timings, ignore_mismatch=False)
        plan = self.builder.build_serialized_network(network, config)
        if plan is None:
            raise _refusal("builder", self._errors())
        self.store.put(f"timings {target}", bytes(timings.serialize()))
        return Engine(bytes(plan), any("_mha" in message for _, message in self.log))

    def _errors(self) -> str:
        return _joined([text for severity, text in self.log if "ERROR" in severity.name])


def _joined(messages: list[str]) -> str:
    """The reasons, without the missing-driver line that trails every failure."""
    lines = [line for message in messages for line in message.splitlines()]
    reasons = [line for line in lines if not _NO_DRIVER.search(line)] or lines
    return " ".join("; ".join(dict.fromkeys(reasons)).split())


def _refusal(stage: str, reason: str) -> Refused | Unsupported:
    return (Unsupported if _DECLARED.search(reason) else Refused)(f"{stage}: {reason}")


def covering_profile(axes: dict[str, list[str | None]], shapes: dict[str, Shape]) -> Profile:
    """A profile that holds these shapes and many like them, so that cases share engines.

    `axes` names each input's dynamic axes. An axis named "a + b" spans the sum of the two.
    """
    sizes = {
        axis: size
        for name, names in axes.items()
        for axis, size in zip(names, shapes[name], strict=True)
    }

    def span(axis: str | None, size: int) -> tuple[int, int]:
        broadcast = size == 1 and axis and axis.startswith(_MASK)
        if not axis or broadcast or axis.removeprefix(_MASK) in _PINNED_AXES:
            return size, size
        if "+" in axis:
            parts = [part.strip() for part in axis.split("+")]
            if not all(part in sizes for part in parts):
                return size, size
            lows, highs = zip(*(span(part, sizes[part]) for part in parts), strict=True)
            return sum(lows), sum(highs)
        largest = 8 if "batch" in axis else 128
        while largest < size:
            largest *= 4
        return min(size, 1), largest

    profile = []
    for name, names in axes.items():
        spans = [span(axis, size) for axis, size in zip(names, shapes[name], strict=True)]
        profile.append((name, tuple(s[0] for s in spans), tuple(s[1] for s in spans)))
    return tuple(profile)
