"""New nodes, in the spelling of the file's own opset."""

from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir

_AXES_ARE_INPUTS_FROM = 18


class Writer:
    """Each node that it makes goes just before one node of the graph."""

    def __init__(self, model: ir.Model, before: ir.Node) -> None:
        self._opset, self._before = model.opset_imports[""], before

    def op(self, operator: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        node = ir.node(operator, inputs, attributes)
        assert self._before.graph
        self._before.graph.insert_before(self._before, node)
        return node.outputs[0]

    def constant(self, value: Any, dtype: Any = np.int64) -> ir.Value:
        return self.op("Constant", value=ir.tensor(np.array(value, dtype)))

    def cast(self, value: ir.Value, dtype: Any) -> ir.Value:
        return self.op("Cast", value, to=int(ir.DataType.from_numpy(np.dtype(dtype))))

    def size(self, value: ir.Value, axis: int) -> ir.Value:
        """As a single number."""
        return self.op("Gather", self.op("Shape", value), self.constant(axis))

    def shape(self, *sizes: ir.Value | int) -> ir.Value:
        parts = (self.constant([s]) if isinstance(s, int) else self.reshape(s, 1) for s in sizes)
        return self.op("Concat", *parts, axis=0)

    def reshape(self, value: ir.Value, *sizes: int) -> ir.Value:
        """0 keeps the size that the axis has, and -1 takes the rest."""
        return self.op("Reshape", value, self.constant(sizes))

    def count_to(self, end: ir.Value) -> ir.Value:
        return self.op("Range", self.constant(0), end, self.constant(1))

    def row_maximum(self, value: ir.Value) -> ir.Value:
        if self._opset < _AXES_ARE_INPUTS_FROM:
            return self.op("ReduceMax", value, axes=[-1])
        return self.op("ReduceMax", value, self.constant([-1]))

    def fill(self, dtype: np.dtype[Any]) -> ir.Value:
        return self.constant(fill_for(dtype), dtype)


def fill_for(dtype: np.dtype[Any]) -> float:
    """No score outgrows it, and one can be added to it. It is finite, so empty rows stay so."""
    return float(ml_dtypes.finfo(dtype).min) / 2


def set_input(node: ir.Node, index: int, value: ir.Value) -> None:
    node.resize_inputs(max(len(node.inputs), index + 1))
    node.replace_input_with(index, value)


def reroute(node: ir.Node, old: ir.Value, new: ir.Value) -> None:
    for index, value in enumerate(node.inputs):
        if value is old:
            node.replace_input_with(index, new)


def set_attribute(node: ir.Node, name: str, value: float) -> None:
    node.attributes[name] = ir.convenience.convert_attribute(name, value)
