"""The graph evaluated node by node in float32, with nothing fused and every value in view.

It is what the runtimes are compared with, and the means to measure sensitivity, to emulate half
precision and to locate a fault. Values that the graph declares as float16 or bfloat16 are held in
float32, and an `Arithmetic` decides what storing them does.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array, Tensors
from ..graph.mapped_weights import LARGE_BYTES
from ..graph.network import HALVES, Network
from ..graph.result_sizes import result_elements
from ..graph.signed_weights import unsigned_arguments
from ..graph.walking import name_of
from .failures import NodeFailed, NodeFailure, TooLarge
from .fused_sites import results_of
from .instructions import Half, Instruction, half_type, program_of
from .linear_nodes import is_linear_attention, linear_results
from .node_kernels import NodeKernels
from .wide_products import in_bands, is_wide

Arithmetic = Callable[[ir.Node, Array, Half], Array]
"""Given a node and one of its float outputs: what is stored."""
MAX_TENSOR_ELEMENTS = 2**30
_LARGE_MATRIX = 2**20
_WORTH_A_KERNEL = 10_000
_LONGEST_SHAPE = 8


def exact(node: ir.Node, array: Array, half: Half) -> Array:
    return array


class Step(NamedTuple):
    node: ir.Node
    inputs: list[Any]
    outputs: list[Any]


class Stepper:
    def __init__(self, network: Network) -> None:
        self.network, self.kernels = network, NodeKernels(network.model)
        self.program = program_of(network.model)
        self._small_weights: dict[ir.Value, Array] = {}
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
        """A large one is mapped from its file for each use, so few are ever in memory at once."""
        if value in self._small_weights:
            return self._small_weights[value]
        # An external tensor keeps what it has mapped, and a copy of it is soon gone.
        array = (copy(tensor) if isinstance(tensor, ir.ExternalTensor) else tensor).numpy()
        if array.dtype in HALVES:
            array = self.cast(array, np.float32)
        if tensor.nbytes < LARGE_BYTES:
            array = self._small_weights[value] = array.copy()
        return array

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


class _Walk:
    """The state of one evaluation."""

    def __init__(self, stepper: Stepper, feed: Tensors, arithmetic: Arithmetic) -> None:
        self.stepper, self.arithmetic, self.nodes_done = stepper, arithmetic, 0
        self.values: dict[ir.Value | None, Any] = {None: None}
        self.values.update(stepper.program.whole_numbers.items())
        self.halves: dict[ir.Value | None, Half] = {}
        for name, value in stepper.network.inputs.items():
            self.values[value] = self._widen(value, feed[name])
            if (half := half_type(value.dtype)) is not None:
                self.halves[value] = half

    def read(self, value: ir.Value | None) -> Any:
        if value in self.values:
            return self.values[value]
        assert value
        if value.const_value is None:
            raise ValueError(f"nothing produces its input {value.name!r}")
        if (half := half_type(value.const_value.dtype)) is not None:
            self.halves[value] = half
        return self.stepper.weight(value, value.const_value)

    def through(self, graph: ir.Graph) -> Iterator[Step]:
        for instruction in self.stepper.program.instructions[graph]:
            step = Step(instruction.node, [], [])
            is_a_choice = instruction.captured is not None and step.node.op_type == "If"
            try:
                step.inputs.extend(map(self.read, instruction.inputs))
                if not is_a_choice:
                    self._compute(instruction, step)
            except TooLarge:
                raise
            except Exception as error:
                raise NodeFailed(self._failure(step, error)) from None
            if is_a_choice:
                yield from self._branch(step)
            self.values.update(zip(instruction.outputs, step.outputs, strict=True))
            self.nodes_done += 1
            yield step
            for value in instruction.spent:
                self.values.pop(value, None)

    def _branch(self, step: Step) -> Iterator[Step]:
        branch = step.node.attributes["then_branch" if step.inputs[0] else "else_branch"].value
        yield from self.through(branch)
        for outer, inner in zip(step.node.outputs, branch.outputs, strict=True):
            step.outputs.append(self.read(inner))
            self.halves[outer] = self.halves.get(inner)

    def _compute(self, instruction: Instruction, step: Step) -> None:
        if sizes := self.stepper.kernels.on_sizes(step.node, step.inputs):
            step.outputs.extend(sizes)
            return
        _require_room(step)
        half = self._half_of_results(instruction)
        with np.errstate(all="ignore"):
            for value, result in zip(
                instruction.outputs, self._results(instruction, step), strict=True
            ):
                step.outputs.append(self._stored(step.node, value, result, half))

    def _stored(self, node: ir.Node, value: ir.Value, result: Any, half: Half) -> Any:
        if isinstance(result, list):
            self.halves[value] = half
        elif result is not None:
            result = self._widen(value, np.asarray(result))
            if result.dtype == np.float32:
                result = np.asarray(
                    self.arithmetic(node, result, self.halves.setdefault(value, half))
                )
        return result

    def _half_of_results(self, instruction: Instruction) -> Half:
        node, inputs = instruction.node, instruction.inputs
        if node.op_type == "Cast":
            return half_type(ir.DataType(node.attributes["to"].value))
        if node.op_type == "CastLike":
            return self.halves.get(inputs[1])
        if instruction.captured is not None:  # Its results come in the types that it declares.
            return None
        return next((half for half in map(self.halves.get, inputs) if half is not None), None)

    def _results(self, instruction: Instruction, step: Step) -> list[Any]:
        node, arguments = step.node, unsigned_arguments(step.node, step.inputs)
        operator = node.op_type
        if operator == "Constant" and "value" in node.attributes:
            return [node.attributes["value"].value.numpy()]
        if operator == "Cast":
            to = ir.DataType(node.attributes["to"].value).numpy()
            return [arguments[0].astype(np.float32 if to in HALVES else to, copy=False)]
        # A tied output layer. NumPy multiplies by the view; ONNX Runtime would copy it.
        if operator == "Transpose" and _is_large_matrix(arguments[0]):
            return [arguments[0].transpose(node.attributes.get_ints("perm"))]
        if operator == "MatMul" and arguments[1].ndim == 2 and np.isfortran(arguments[1]):
            return [np.tensordot(arguments[0], arguments[1], 1)]
        if is_wide(node):
            return [in_bands(self.stepper.kernels, node, arguments)]
        if is_linear_attention(node):
            return linear_results(node, arguments)[: len(node.outputs)]
        site = self.stepper.network.site_ending_in.get(node)
        if site and (asked := site.operands(arguments)):
            results = results_of(asked, lambda: self.stepper.kernels.apply(node, arguments))
            return results[: len(node.outputs)]
        if instruction.captured is not None:
            # A loop's body runs whole, so it needs the types that it declares.
            arguments = list(map(self._as_declared, (*node.inputs, *instruction.captured)))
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
