"""One node at a time, on ONNX Runtime's CPU kernels or, failing those, on onnx.reference."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from ....runners.base import Options, RunnerError
from ...cache import default_cache
from ...processes.runtimes import RuntimeOpener
from ..graph.walking import captured

Kernel = Callable[[dict[str, Any]], list[Any]]
Opsets = tuple[tuple[str, int], ...]
_THREADED = (b"MatMul", b"Conv", b"Attention", b"Gemm", b"Softmax")
_ON_SIZES = frozenset(
    {
        "Gather",
        "Unsqueeze",
        "Squeeze",
        "Concat",
        "Reshape",
        "Slice",
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Equal",
    }
)
_MOST_AXES = 8


class _Argument(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    is_sequence: bool


class NodeKernels:
    """Nodes that differ only in their names share a session, so that a model needs few."""

    def __init__(self, model: ir.Model) -> None:
        self._opsets = tuple(model.opset_imports.items())
        self._anonymous = cache(_anonymous)
        self._sizes: dict[object, list[Any]] = {}

    def apply(self, node: ir.Node, arguments: Sequence[Any]) -> list[Any]:
        """The node's outputs. The arguments are its inputs, then what its subgraphs capture."""
        proto, names = self._anonymous(node)
        feed = {name: argument for name, argument in zip(names, arguments, strict=True) if name}
        model = _model(proto, tuple(map(_described, feed, feed.values())), self._opsets)
        kernel = _on_ort(model)
        try:
            outputs = iter((kernel or _on_reference(model))(feed))
        except RunnerError:
            # ONNX Runtime's Attention refuses masks that the standard allows.
            if (node.domain, node.op_type) != ("", "Attention"):
                raise
            outputs = iter(_on_reference(model)(feed))
        return [next(outputs) if value.name else None for value in node.outputs]

    def on_sizes(self, node: ir.Node, arguments: Sequence[Any]) -> list[Any] | None:
        """The outputs, if the node only works out sizes. Every layer asks the same of those."""
        key: object
        if node.op_type == "Shape":
            key = arguments[0].shape
        elif node.op_type in _ON_SIZES and all(map(_holds_sizes, arguments)):
            key = tuple([(each.shape, each.tobytes()) for each in arguments])
        else:
            return None
        key = self._anonymous(node)[0], key
        if key not in self._sizes:
            self._sizes[key] = self.apply(node, arguments)
        return self._sizes[key]


def _holds_sizes(argument: Any) -> bool:
    is_array = isinstance(argument, np.ndarray)
    return is_array and argument.size <= _MOST_AXES and argument.dtype == np.int64


def _described(name: str, argument: Any) -> _Argument:
    if isinstance(argument, list):
        return _Argument(name, argument[0].dtype if argument else np.dtype(np.float32), True)
    return _Argument(name, argument.dtype, False)


def _anonymous(node: ir.Node) -> tuple[bytes, list[str]]:
    proto = ir.serde.serialize_node(node)
    for field in ("name", "doc_string", "metadata_props"):
        proto.ClearField(field)
    proto.input[:] = [name and f"attncheck.in{i}" for i, name in enumerate(proto.input)]
    proto.output[:] = [name and f"attncheck.out{i}" for i, name in enumerate(proto.output)]
    return proto.SerializeToString(), [*proto.input, *(str(v.name) for v in captured(node))]


@cache
def _model(node: bytes, arguments: tuple[_Argument, ...], opsets: Opsets) -> bytes:
    proto = onnx.NodeProto.FromString(node)
    inputs = [_declaration(argument) for argument in arguments]
    outputs = [helper.make_empty_tensor_value_info(name) for name in proto.output if name]
    imports = [helper.make_opsetid(*opset) for opset in opsets]
    graph = helper.make_graph([proto], "node", inputs, outputs)
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    return bytes(model.SerializeToString())


def _declaration(argument: _Argument) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(argument.dtype)
    if argument.is_sequence:
        return helper.make_tensor_sequence_value_info(argument.name, element, None)
    return helper.make_tensor_value_info(argument.name, element, None)


@cache
def _on_ort(model: bytes) -> Kernel | None:
    """None if ONNX Runtime is absent, or has no kernel for this operator, opset and type."""
    threads = 0 if any(operator in model for operator in _THREADED) else 1
    if (opener := _opener(threads)) is None:
        return None
    try:
        session = opener.load(model, "float32")
    except RunnerError:
        return None
    return lambda feed: list(session.run(feed).values())


@cache
def _opener(threads: int) -> RuntimeOpener | None:
    opener = RuntimeOpener("ort-cpu", Options(default_cache(), "noopt", threads, frugal=True))
    try:
        opener.describe()
    except RunnerError:
        return None
    return opener


@cache
def _on_reference(model: bytes) -> Kernel:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(onnx.load_from_string(model))
    return lambda feed: list(evaluator.run(None, feed))
