"""The graph evaluated node by node in float32, with nothing fused and every value in view.

It is what the runtimes are compared with, and the means to measure sensitivity, to emulate half
precision and to locate a fault. Values that the graph declares as float16 or bfloat16 are held in
float32, and an `Arithmetic` decides what storing them does.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array, Tensors
from ..graph.network import HALVES, Network
from ..graph.result_sizes import result_elements
from ..graph.signed_weights import unsigned_arguments
from ..graph.walking import captured, name_of, operands, subgraphs
from .failures import NodeFailed, NodeFailure, TooLarge
from .fused_sites import results_of
from .linear_nodes import is_linear_attention, linear_results
from .node_kernels import NodeKernels

Half = np.dtype[Any] | None
"""The half type that a value is declared in, if it is in one."""
Arithmetic = Callable[[ir.Node, Array, Half], Array]
"""Given a node and one of its float outputs: what is stored."""
MAX_TENSOR_ELEMENTS = 2**30
_LARGE_MATRIX = 2**20
_WORTH_A_KERNEL = 10_000
_LONGEST_SHAPE = 8


def exact(node: ir.Node, array: Array, half: Half) -> Array:
    return array


@dataclass(frozen=True)
class Step:
    node: ir.Node
    inputs: list[Any]
    outputs: list[Any]


class Stepper:
    def __init__(self, network: Network) -> None:
        self.network, self.kernels = network, NodeKernels(network.model)
        self.spent = _spent_after(network.model)
        self._widened: dict[ir.Value, Array] = {}
        self._casts = {
            dtype: ir.node("Cast", [ir.val("x")], {"to": int(to)}, outputs=[ir.val("y")])
            for dtype, to in ((np.float16, ir.DataType.FLOAT16), (np.float32, ir.DataType.FLOAT))
        }

    def run(self, feed: Tensors, arithmetic: Arithmetic = exact) -> Tensors:
        walk = _Walk(self, feed, arithmetic)
        for _ in walk.through(self.network.graph):
            pass
        return {name: walk.read(value) for name, value in self.network.outputs.items()}

    def steps(self, feed: Tensors, arithmetic: Arithmetic = exact) -> Iterator[Step]:
        return _Walk(self, feed, arithmetic).through(self.network.graph)

    def weight(self, value: ir.Value, tensor: ir.TensorProtocol) -> Array:
        """A half weight is widened once, and its pages of the file are given back."""
        if tensor.dtype.numpy() not in HALVES:
            return tensor.numpy()
        if value not in self._widened:
            self._widened[value] = self.cast(tensor.numpy(), np.float32)
            if isinstance(tensor, ir.ExternalTensor):
                tensor.release()
        return self._widened[value]

    def cast(self, array: Array, dtype: Any) -> Array:
        """As `astype`, which is ten times slower than ONNX Runtime to and from float16."""
        dtype = np.dtype(dtype).type
        if array.size > _WORTH_A_KERNEL and {array.dtype.type, dtype} == set(self._casts):
            return np.asarray(self.kernels.apply(self._casts[dtype], [array])[0])
        with np.errstate(all="ignore"):
            return array.astype(dtype)


@cache
def stepper_for(path: Path) -> Stepper:
    """A worker loads each file once."""
    return Stepper(Network(path))


def _spent_after(model: ir.Model) -> dict[ir.Node, list[ir.Value]]:
    """For each node, the values that nothing after it reads."""
    spent: dict[ir.Node, list[ir.Value]] = {}
    for graph in model.graphs():
        last_reader = {v: node for node in graph for v in (*operands(node), *captured(node))}
        for value, node in last_reader.items():
            if value.graph is graph and not value.is_graph_output():
                spent.setdefault(node, []).append(value)
    return spent


class _Walk:
    """The state of one evaluation."""

    def __init__(self, stepper: Stepper, feed: Tensors, arithmetic: Arithmetic) -> None:
        self.stepper, self.arithmetic, self.nodes_done = stepper, arithmetic, 0
        self.values: dict[ir.Value, Any] = {}
        self.halves: dict[ir.Value, Half] = {}
        for name, value in stepper.network.inputs.items():
            self.values[value] = self._widen(value, feed[name])
            if value.dtype and value.dtype.numpy() in HALVES:
                self.halves[value] = value.dtype.numpy()

    def read(self, value: ir.Value | None) -> Any:
        if value is None:
            return None
        if value in self.values:
            return self.values[value]
        if value.const_value is None:
            raise ValueError(f"nothing produces its input {value.name!r}")
        if (dtype := value.const_value.dtype.numpy()) in HALVES:
            self.halves[value] = dtype
        return self.stepper.weight(value, value.const_value)

    def through(self, graph: ir.Graph) -> Iterator[Step]:
        for node in graph:
            step = Step(node, [], [])
            try:
                step.inputs.extend(map(self.read, node.inputs))
                if node.op_type != "If":
                    with np.errstate(all="ignore"):
                        self._compute(step)
            except TooLarge:
                raise
            except Exception as error:
                raise NodeFailed(self._failure(step, error)) from None
            if node.op_type == "If":
                yield from self._branch(step)
            self.values.update(zip(node.outputs, step.outputs, strict=True))
            self.nodes_done += 1
            yield step
            for value in self.stepper.spent.get(node, ()):
                self.values.pop(value, None)

    def _branch(self, step: Step) -> Iterator[Step]:
        branch = step.node.attributes["then_branch" if step.inputs[0] else "else_branch"].value
        yield from self.through(branch)
        for outer, inner in zip(step.node.outputs, branch.outputs, strict=True):
            step.outputs.append(self.read(inner))
            self.halves[outer] = self.halves.get(inner)

    def _compute(self, step: Step) -> None:
        node = step.node
        _require_room(step)
        half = self._half_of_results(node)
        for value, result in zip(node.outputs, self._results(step), strict=True):
            if isinstance(result, list):
                self.halves[value] = half
            elif result is not None:
                result = self._widen(value, np.asarray(result))
                if result.dtype == np.float32:
                    stored = self.arithmetic(node, result, self.halves.setdefault(value, half))
                    result = np.asarray(stored)
            step.outputs.append(result)

    def _half_of_results(self, node: ir.Node) -> Half:
        if node.op_type == "Cast":
            to = ir.DataType(node.attributes["to"].value).numpy()
            return to if to in HALVES else None
        if node.op_type == "CastLike":
            return self.halves.get(operands(node)[1])
        if subgraphs(node):  # Its results come in the types that it declares.
            return None
        halves = (self.halves.get(value) for value in operands(node))
        return next((half for half in halves if half is not None), None)

    def _results(self, step: Step) -> list[Any]:
        node, arguments = step.node, unsigned_arguments(step.node, step.inputs)
        if node.op_type == "Constant" and "value" in node.attributes:
            return [node.attributes["value"].value.numpy()]
        if node.op_type == "Cast":
            to = ir.DataType(node.attributes["to"].value).numpy()
            return [arguments[0].astype(np.float32 if to in HALVES else to, copy=False)]
        # A tied output layer. NumPy multiplies by the view; ONNX Runtime would copy it.
        if node.op_type == "Transpose" and _is_large_matrix(arguments[0]):
            return [arguments[0].transpose(node.attributes.get_ints("perm"))]
        if node.op_type == "MatMul" and arguments[1].ndim == 2 and np.isfortran(arguments[1]):
            return [np.tensordot(arguments[0], arguments[1], 1)]
        if is_linear_attention(node):
            return linear_results(node, arguments)[: len(node.outputs)]
        site = self.stepper.network.site_ending_in.get(node)
        if site and (asked := site.operands(arguments)):
            results = results_of(asked, lambda: self.stepper.kernels.apply(node, arguments))
            return results[: len(node.outputs)]
        if subgraphs(node):  # A loop's body runs whole, so it needs the types that it declares.
            arguments = [self._as_declared(value) for value in (*node.inputs, *captured(node))]
        return self.stepper.kernels.apply(node, arguments)

    def _widen(self, value: ir.Value, array: Array) -> Array:
        if array.dtype not in HALVES:
            return array
        self.halves[value] = array.dtype
        return self.stepper.cast(array, np.float32)

    def _as_declared(self, value: ir.Value | None) -> Any:
        array = self.read(value)
        half = None if value is None else self.halves.get(value)
        return array if half is None or isinstance(array, list) else array.astype(half)

    def _failure(self, step: Step, error: Exception) -> NodeFailure:
        reason = " ".join(str(error).split()).rpartition("Status Message: ")[2]
        arrays = [array for array in step.inputs if isinstance(array, np.ndarray)]
        shapes = [a.ravel() for a in arrays if a.dtype.kind == "i" and a.size <= _LONGEST_SHAPE]
        sizes = [int(size) for shape in (*shapes, *(a.shape for a in arrays)) for size in shape]
        limit = None
        if site := self.stepper.network.site_ending_in.get(step.node):
            with suppress(LookupError, ValueError):  # Its inputs may be too odd to be asked.
                limit = site.limit_passed(step.inputs)
        return NodeFailure(name_of(step.node), reason[:300], self.nodes_done, tuple(sizes), limit)


def _is_large_matrix(array: Array) -> bool:
    return array.ndim == 2 and array.size > _LARGE_MATRIX


def _require_room(step: Step) -> None:
    if (elements := result_elements(step.node, step.inputs)) > MAX_TENSOR_ELEMENTS:
        raise TooLarge(
            f"at these sizes {name_of(step.node)} would make {elements:,} elements;"
            f" the limit is {MAX_TENSOR_ELEMENTS:,}"
        )
