"""The graph evaluated node by node in float32, with nothing fused and every value in view.

It is the baseline for the runtimes, and the means to measure sensitivity, to emulate half
precision and to locate a fault. Values that the graph declares as float16 or bfloat16 are held in
float32, and an `Arithmetic` decides what storing them does.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...runners.base import Refused
from ...spec.dtypes import Array, Tensors, numpy_type
from .graph import captured, inputs, label, operands, subgraphs
from .kernels import Kernels

HALVES = (numpy_type("float16"), numpy_type("bfloat16"))
_HUGE = 2**20
Arithmetic = Callable[[ir.Node, Array, np.dtype[Any] | None], Array]
"""Given a node, one of its float outputs and its half type if it has one: what is stored."""


def exact(node: ir.Node, array: Array, half: np.dtype[Any] | None) -> Array:
    return array


@dataclass(frozen=True)
class Step:
    node: ir.Node
    inputs: list[Any]
    outputs: list[Any]


class NodeFailed(Refused):
    def __init__(self, step: Step, done: int, error: Exception) -> None:
        reason = " ".join(str(error).split()).rpartition("Status Message: ")[2]
        reason = re.sub(r"\S*/\w+\.(cc|h):\d+ .*?\)( const)? ", "", reason)
        super().__init__(f"{label(step.node)} fails: {reason[:300]}")
        self.step, self.done = step, done


class Stepper:
    def __init__(self, model: ir.Model, use_ort: bool) -> None:
        self.model, self.kernels = model, Kernels(model, use_ort)
        self.casts = {
            dtype: ir.node("Cast", [ir.val("x")], {"to": int(to)}, outputs=[ir.val("y")])
            for dtype, to in ((np.float16, ir.DataType.FLOAT16), (np.float32, ir.DataType.FLOAT))
        }
        self.widened: dict[ir.Value, Array] = {}
        # After each node, the values that nothing later reads.
        self.spent: dict[ir.Node, list[ir.Value]] = {}
        for graph in model.graphs():
            last = {v: node for node in graph for v in (*operands(node), *captured(node))}
            for value, node in last.items():
                if value.graph is graph and not value.is_graph_output():
                    self.spent.setdefault(node, []).append(value)

    def run(self, feed: Tensors, arithmetic: Arithmetic = exact) -> Tensors:
        walk = _Walk(self, feed, arithmetic)
        for _ in walk.through(self.model.graph):
            pass
        return {str(value.name): walk.read(value) for value in self.model.graph.outputs}

    def steps(self, feed: Tensors, arithmetic: Arithmetic = exact) -> Iterator[Step]:
        return _Walk(self, feed, arithmetic).through(self.model.graph)

    def weight(self, value: ir.Value, tensor: ir.TensorProtocol) -> Array:
        """A half weight is widened once, and its pages of the file are given back."""
        if tensor.dtype.numpy() not in HALVES:
            return tensor.numpy()
        if value not in self.widened:
            self.widened[value] = self.cast(tensor.numpy(), np.float32)
            if isinstance(tensor, ir.ExternalTensor):
                tensor.release()
        return self.widened[value]

    def cast(self, array: Array, dtype: Any) -> Array:
        """As `astype`, which is ten times slower than ONNX Runtime to and from float16."""
        dtype = np.dtype(dtype).type
        if array.size > 10_000 and {array.dtype.type, dtype} == set(self.casts):
            return np.asarray(self.kernels.apply(self.casts[dtype], [array])[0])
        with np.errstate(all="ignore"):
            return array.astype(dtype)


class _Walk:
    """The state of one evaluation."""

    def __init__(self, stepper: Stepper, feed: Tensors, arithmetic: Arithmetic) -> None:
        self.stepper, self.arithmetic, self.done = stepper, arithmetic, 0
        self.values: dict[ir.Value, Any] = {}
        self.halves: dict[ir.Value, np.dtype[Any] | None] = {}
        for value in inputs(stepper.model.graph):
            self.values[value] = self._widen(value, feed[str(value.name)])
            if value.dtype and value.dtype.numpy() in HALVES:
                self.halves[value] = value.dtype.numpy()

    def read(self, value: ir.Value | None) -> Any:
        if value is None or value in self.values:
            return value and self.values[value]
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
            except Exception as error:
                raise NodeFailed(step, self.done, error) from None
            if node.op_type == "If":
                branch = node.attributes["then_branch" if step.inputs[0] else "else_branch"].value
                yield from self.through(branch)
                for outer, inner in zip(node.outputs, branch.outputs, strict=True):
                    step.outputs.append(self.read(inner))
                    self.halves[outer] = self.halves.get(inner)
            self.values.update(zip(node.outputs, step.outputs, strict=True))
            self.done += 1
            yield step
            for value in self.stepper.spent.get(node, ()):
                self.values.pop(value, None)

    def _compute(self, step: Step) -> None:
        node, arguments = step.node, step.inputs
        half = next((h for v in operands(node) if (h := self.halves.get(v)) is not None), None)
        if node.op_type == "Constant" and "value" in node.attributes:
            outputs = [node.attributes["value"].value.numpy()]
        elif node.op_type == "Cast":
            to = ir.DataType(node.attributes["to"].value).numpy()
            half = to if to in HALVES else None
            outputs = [arguments[0].astype(np.float32 if to in HALVES else to, copy=False)]
        elif node.op_type == "Transpose" and arguments[0].size > _HUGE and arguments[0].ndim == 2:
            # A tied output layer. NumPy multiplies by the view; ONNX Runtime would copy it.
            outputs = [arguments[0].transpose(node.attributes.get_ints("perm"))]
        elif node.op_type == "MatMul" and arguments[1].ndim == 2 and np.isfortran(arguments[1]):
            outputs = [np.tensordot(arguments[0], arguments[1], 1)]
        else:
            if node.op_type == "CastLike":
                half = self.halves.get(operands(node)[1])
            elif subgraphs(node):
                # A loop's body runs whole, so it needs the types that it declares.
                arguments = [self._as_declared(v) for v in (*node.inputs, *captured(node))]
                half = None
            outputs = self.stepper.kernels.apply(node, arguments)
        for value, output in zip(node.outputs, outputs, strict=True):
            if isinstance(output, list):
                self.halves[value] = half
            elif output is not None:
                output = self._widen(value, np.asarray(output))
                if output.dtype == np.float32:
                    stored = self.arithmetic(node, output, self.halves.setdefault(value, half))
                    output = np.asarray(stored)
            step.outputs.append(output)

    def _widen(self, value: ir.Value, array: Array) -> Array:
        if array.dtype not in HALVES:
            return array
        self.halves[value] = array.dtype
        return self.stepper.cast(array, np.float32)

    def _as_declared(self, value: ir.Value | None) -> Any:
        array, half = self.read(value), self.halves.get(value) if value else None
        return array if half is None or isinstance(array, list) else array.astype(half)
