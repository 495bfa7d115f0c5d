"""Parse and build with TensorRT 10, 11 or RTX, whose Python modules share this much of an API."""

import hashlib
import re
import zlib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from .base import Graph, Refused, Store, Unavailable, Unsupported
from .cuda import Gpu
from .trt_profiles import Profile

_NO_DRIVER = re.compile("CUDA error 35|cudaError 35|driver version is insufficient|catchCudaError")
# The limits that TensorRT documents for its attention layer and for the Attention operator.
_DECLARED = re.compile(
    "TensorRT only supports|not supported in TensorRT|mask cannot be used together"
    "|Key and Value must have the same shape at dimension 3|Only linear mode is supported"
)
_NOT_FUSABLE = "not supported by a dedicated kernel"
_CODE = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
"""An engine depends on the flags that this file sets."""


@dataclass(frozen=True)
class Engine:
    plan: bytes
    fused: bool


class Builder:
    def __init__(self, module: str, store: Store, gpu: Gpu | None, decomposable: bool) -> None:
        """With no GPU, TensorRT-RTX builds for its default targets."""
        self.trt, self.store = import_module(module), store
        self.gpu, self.decomposable = gpu, decomposable
        self.is_rtx = module == "tensorrt_rtx"
        if gpu and self.is_rtx:
            _require_rtx_target(self.trt, gpu)
        self.log: list[tuple[Any, str]] = []
        log = self.log

        class Logger(self.trt.ILogger):  # type: ignore[misc,name-defined]
            def log(self, severity: Any, message: str) -> None:
                log.append((severity, message))

        self.logger = Logger()
        try:
            self.builder = self.trt.Builder(self.logger)
        except (TypeError, RuntimeError) as error:
            raise Unavailable(f"TensorRT cannot start: {self.errors() or error}") from error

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
            raise _refusal("parser", _joined(reasons) or self.errors())
        for layer in map(network.get_layer, range(network.num_layers)):
            if self.decomposable and layer.type.name == "ATTENTION_INPUT":
                layer.__class__ = self.trt.IAttentionInputLayer
                layer.attention.decomposable = True
        return network, parser

    def build(self, graph: Graph, profile: Profile, tf32: bool) -> Engine:
        """An engine for the profile. Only graphs given as bytes are known well enough to cache."""
        target = f"{self.trt.__name__} {self.trt.__version__} {self.gpu}"
        if not isinstance(graph, bytes):
            return self._build(graph, profile, tf32, target)
        # The setting changes nothing in a graph with no such operator, which can share its engine.
        settings = (tf32, self.decomposable and b"Attention" in graph, profile)
        key = f"engine {target} {_CODE} {settings} {hashlib.sha256(graph).hexdigest()}"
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
        if self.gpu and self.is_rtx:  # The default targets leave out Turing.
            config.num_compute_capabilities = 1
            config.set_compute_capability(self.trt.ComputeCapability.CURRENT, 0)
        shapes = self.builder.create_optimization_profile()
        for name, smallest, largest in profile:
            shapes.set_shape(name, smallest, largest, largest)
        config.add_optimization_profile(shapes)
        timings = config.create_timing_cache(self.store.get(f"timings {target}") or b"")
        config.set_timing_cache(timings, ignore_mismatch=False)
        plan = self.builder.build_serialized_network(network, config)
        if plan is None:
            raise _refusal("builder", self.errors())
        self.store.put(f"timings {target}", bytes(timings.serialize()))
        return Engine(bytes(plan), any("_mha" in message for _, message in self.log))

    def errors(self) -> str:
        return _joined([text for severity, text in self.log if "ERROR" in severity.name])


def _require_rtx_target(trt: Any, gpu: Gpu) -> None:
    """Its engines also run on GPUs that are newer than any that it names."""
    names = trt.ComputeCapability.__members__
    targets = [int(name.removeprefix("SM")) for name in names if name.startswith("SM")]
    if gpu.capability not in targets and gpu.capability < max(targets):
        raise Unavailable(
            f"TensorRT-RTX has no target for {gpu.name}, of compute capability"
            f" {gpu.capability / 10}; it has {', '.join(str(each / 10) for each in targets)}"
        )


def _joined(messages: list[str]) -> str:
    """The reasons, without the missing-driver line that trails every failure."""
    lines = [line for message in messages for line in message.splitlines()]
    reasons = [line for line in lines if not _NO_DRIVER.search(line)] or lines
    return " ".join("; ".join(dict.fromkeys(reasons)).split())


def _refusal(stage: str, reason: str) -> Refused | Unsupported:
    if _NOT_FUSABLE in reason:
        return Unsupported(
            "no fused kernel fits this Attention, and a default build does not decompose it"
        )
    return (Unsupported if _DECLARED.search(reason) else Refused)(f"{stage}: {reason}")
