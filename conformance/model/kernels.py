"""One node at a time, on ONNX Runtime's CPU kernels or, failing those, on onnx.reference."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from .graph import captured, subgraphs

Kernel = Callable[[dict[str, Any]], list[Any]]
_THREADED = ("MatMul", "Conv", "Attention", "Gemm", "Softmax")


class Kernels:
    """Nodes that differ only in their names share a session, so that a model needs few."""

    def __init__(self, model: ir.Model, use_ort: bool) -> None:
        self.opsets = tuple(model.opset_imports.items())
        self.use_ort = use_ort
        self.protos: dict[ir.Node, tuple[bytes, list[str]]] = {}

    def apply(self, node: ir.Node, arguments: Sequence[Any]) -> list[Any]:
        """The node's outputs. The arguments are its inputs, then what its subgraphs capture."""
        if node not in self.protos:
            self.protos[node] = _anonymous(node)
        proto, names = self.protos[node]
        feed = {name: argument for name, argument in zip(names, arguments, strict=True) if name}
        types = tuple((name, *_type(argument)) for name, argument in feed.items())
        model = _model(proto, types, self.opsets)
        kernel = _on_ort(model) if self.use_ort else None
        try:
            outputs = iter((kernel or _on_reference(model))(feed))
        except Exception:
            # ONNX Runtime's Attention refuses masks that the standard allows.
            if not kernel or (node.domain, node.op_type) != ("", "Attention"):
                raise
            outputs = iter(_on_reference(model)(feed))
        return [next(outputs) if value.name else None for value in node.outputs]


def _type(argument: Any) -> tuple[bool, np.dtype[Any]]:
    if isinstance(argument, list):
        return True, argument[0].dtype if argument else np.dtype(np.float32)
    return False, argument.dtype


def _anonymous(node: ir.Node) -> tuple[bytes, list[str]]:
    proto = ir.serde.serialize_node(node)
    for field in ("name", "doc_string", "metadata_props"):
        proto.ClearField(field)
    proto.input[:] = [name and f"attncheck.in{i}" for i, name in enumerate(proto.input)]
    proto.output[:] = [name and f"attncheck.out{i}" for i, name in enumerate(proto.output)]
    outer = [str(value.name) for value in captured(node)] if subgraphs(node) else []
    return proto.SerializeToString(), [*proto.input, *outer]


@cache
def _model(
    node: bytes,
    types: tuple[tuple[str, bool, np.dtype[Any]], ...],
    opsets: tuple[tuple[str, int], ...],
) -> bytes:
    proto = onnx.NodeProto.FromString(node)
    inputs = [
        (helper.make_tensor_sequence_value_info if sequence else helper.make_tensor_value_info)(
            name, helper.np_dtype_to_tensor_dtype(dtype), None
        )
        for name, sequence, dtype in types
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in proto.output if name]
    imports = [helper.make_opsetid(*opset) for opset in opsets]
    graph = helper.make_graph([proto], "node", inputs, outputs)
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    return bytes(model.SerializeToString())


@cache
def _on_ort(model: bytes) -> Kernel | None:
    """None if ONNX Runtime has no kernel for this operator, opset and type."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    settings = ort.SessionOptions()
    settings.log_severity_level = 4
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # With an arena, each of a hundred sessions would keep its largest buffers.
    settings.enable_cpu_mem_arena = settings.enable_mem_pattern = False
    settings.intra_op_num_threads = 0 if any(op.encode() in model for op in _THREADED) else 1
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = ort.InferenceSession(model, settings, ["CPUExecutionProvider"], enable_fallback=0)
    except Exception:
        return None
    return lambda feed: list(session.run(None, feed))


@cache
def _on_reference(model: bytes) -> Kernel:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(onnx.load_from_string(model))
    return lambda feed: list(evaluator.run(None, feed))
