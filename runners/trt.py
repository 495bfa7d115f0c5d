"""TensorRT 10, 11 and RTX. We build the engines; Polygraphy executes them."""

import weakref
from typing import Any

import numpy as np
from polygraphy.backend.trt import TrtRunner as Executor
from polygraphy.common import FormattedArray

from ..spec.dtypes import Tensors, numpy_type
from .base import Graph, Options, Refused, Unavailable, Unsupported
from .cuda import first_gpu
from .nvidia_wheels import show_wheels_to_polygraphy
from .trt_build import Builder, Engine
from .trt_profiles import Profile, covering_profile, exact_profile


class TrtRunner:
    def __init__(self, module: str, options: Options) -> None:
        show_wheels_to_polygraphy()
        self.build_only = options.build_only
        self.gpu = None if self.build_only else first_gpu()
        self.builder = Builder(module, options.store, self.gpu, options.variant == "decomposable")
        self._runtime: Any = None

    def describe(self) -> dict[str, str]:
        device = self.gpu.name if self.gpu else "none: engines are only built"
        return {"version": self.builder.trt.__version__, "device": device}

    def load(self, graph: Graph, dtype: str) -> "TrtSession":
        return TrtSession(self, graph, dtype == "tf32")

    def executor_for(self, plan: bytes) -> Any:
        """It logs to the builder's logger, so that the reason for a failure is kept."""
        trt = self.builder.trt
        self._runtime = self._runtime or trt.Runtime(self.builder.logger)
        if (engine := self._runtime.deserialize_cuda_engine(plan)) is None:
            raise RuntimeError("the engine cannot be loaded")
        if self.builder.is_rtx:
            # By default a shape's first run gets a fallback kernel, not the one that will serve it.
            config = engine.create_runtime_config()
            eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
            config.dynamic_shapes_kernel_specialization_strategy = eager
            context = engine.create_execution_context(config)
        else:
            config, context = None, engine.create_execution_context()
        if context is None:
            raise RuntimeError("the engine gives no execution context")
        executor = Executor(context)
        executor.activate()
        executor.must_outlive_context = engine, config
        return executor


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
        self.engines: dict[Profile, Engine | Refused | Unsupported] = {}
        self.executors: dict[Profile, Any] = {}
        self.facts = {"provider": runner.builder.trt.__name__, "tf32": "on" if tf32 else "off"}

    def run(self, feed: Tensors) -> Tensors:
        shapes = {name: feed[name].shape for name in self.axes}
        profile, self.facts["profile"] = covering_profile(self.axes, shapes), "range"
        engine = self._built(profile)
        if isinstance(engine, Refused):
            # The graph may tie sizes together in ways that its axes' names do not tell.
            profile, self.facts["profile"] = exact_profile(shapes), "exact"
            engine = self._built(profile)
        if not isinstance(engine, Engine):
            self.facts.pop("kernel", None)
            raise engine
        self.facts["kernel"] = "fused attention" if engine.fused else "unfused"
        if self.runner.build_only:
            raise Unavailable("the engine was built, not executed")
        self.runner.builder.log.clear()
        try:
            if profile not in self.executors:
                self.executors[profile] = self.runner.executor_for(engine.plan)
                weakref.finalize(self, self.executors[profile].deactivate)
            return self._execute(self.executors[profile], feed)
        except Exception as error:
            reasons = filter(None, (str(error), self.runner.builder.errors()))
            raise Refused(f"execution: {'; '.join(reasons)}") from error

    def ran(self) -> dict[str, str]:
        return dict(self.facts)

    def _built(self, profile: Profile) -> Engine | Refused | Unsupported:
        """A build that fails takes as long as one that does not, so its error is kept too."""
        if profile not in self.engines:
            try:
                self.engines[profile] = self.runner.builder.build(self.graph, profile, self.tf32)
            except (Refused, Unsupported) as error:
                self.engines[profile] = error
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
