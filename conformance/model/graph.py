"""Reading an ONNX file, and walking its graph."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import onnx_ir as ir
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from onnx_ir.passes.common import InlinePass, NameFixPass

from ..errors import UsageError

MAX_FILE_BYTES = 2**31
MAX_NODES = 500_000
REARRANGING = frozenset(
    {"Cast", "Contiguous", "Dropout", "Expand", "Flatten", "Identity", "Reshape", "Squeeze"}
    | {"Tile", "Transpose", "Unsqueeze"}
)
COPYING = (REARRANGING | {"Concat", "Gather", "Slice", "Split", "Where"}) - {"Cast", "Dropout"}
"""Operators whose outputs hold only values of their inputs, so that storing them rounds nothing."""
_LFS = b"version https://git-lfs"


def load(path: Path) -> ir.Model:
    """The model with its functions inlined. External weights stay on disk until they are used."""
    logging.getLogger("onnx_ir").setLevel(logging.ERROR)
    _require_content(path)
    if path.stat().st_size >= MAX_FILE_BYTES:
        raise UsageError(f"{path} is over 2 GiB, ONNX's limit; larger weights are external data")
    try:
        model = ir.load(path, format="protobuf")
    except (DecodeError, UnicodeDecodeError, ir.serde.SerdeError):
        raise UsageError(f"{path} is not an ONNX model, or is truncated") from None
    if not model.graph.outputs or not model.opset_imports:
        raise UsageError(f"{path} is not an ONNX model, or is truncated: it has no whole graph")
    if len(model.graph) > MAX_NODES:
        raise UsageError(f"{path} has more than {MAX_NODES:,} nodes")
    try:
        InlinePass()(model)
        model.graph.sort()
        NameFixPass()(model)
    except (ValueError, ir.passes.PassError) as error:
        raise UsageError(f"{path} is not a valid graph: {error}".splitlines()[0]) from None
    for value in ends(model.graph):
        if not isinstance(value.type, ir.TensorType) or value.dtype == ir.DataType.STRING:
            raise UsageError(f"{path}: {value.name!r} is not a tensor of numbers")
    for tensor in weights(model):
        if isinstance(tensor, ir.ExternalTensor):
            _require_data(path, tensor)
    return model


def _require_content(path: Path) -> None:
    if not path.is_file():
        raise UsageError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    with path.open("rb") as file:
        start = file.read(len(_LFS))
    if start == _LFS:
        raise UsageError(f"{path} is a Git LFS pointer; fetch the real file with `git lfs pull`")
    if not start:
        raise UsageError(f"{path} is empty")


def _require_data(model: Path, tensor: ir.ExternalTensor) -> None:
    location = Path(tensor.location)
    if location.is_absolute() or ".." in location.parts:
        raise UsageError(f"{model} names external data outside its folder: {location}")
    data = model.parent / location
    if not data.exists():
        raise UsageError(f"{model} needs its external data, {data}, which is missing")
    _require_content(data)
    if data.stat().st_size < (tensor.offset or 0) + tensor.nbytes:
        raise UsageError(f"{data}, the external data of {model.name}, is truncated")


def inputs(graph: ir.Graph) -> list[ir.Value]:
    return [value for value in graph.inputs if not value.is_initializer()]


def ends(graph: ir.Graph) -> list[ir.Value]:
    return [*inputs(graph), *graph.outputs]


def weights(model: ir.Model) -> list[ir.TensorProtocol]:
    stored = [v.const_value for graph in model.graphs() for v in graph.initializers.values()]
    inline = [
        attribute.as_tensor()
        for node in model.graph.all_nodes()
        for attribute in node.attributes.values()
        if attribute.type == ir.AttributeType.TENSOR
    ]
    return [tensor for tensor in (*stored, *inline) if tensor is not None]


def subgraphs(node: ir.Node) -> list[ir.Graph]:
    return [a.as_graph() for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH]


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def operand(node: ir.Node, index: int | None) -> ir.Value | None:
    return node.inputs[index] if index is not None and index < len(node.inputs) else None


def captured(node: ir.Node) -> list[ir.Value]:
    """The values that a node's subgraphs take from outside."""
    used = (
        value
        for graph in subgraphs(node)
        for value in (*(v for n in graph for v in (*operands(n), *captured(n))), *graph.outputs)
        if value.graph is not graph
    )
    return list(dict.fromkeys(used))


def constant(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The stored tensor behind a value, even if it is cast or dequantized on the way."""
    while value is not None and (node := value.producer()):
        if node.op_type not in ("Cast", "DequantizeLinear", "Identity"):
            break
        value = node.inputs[0]
    return None if value is None else ir.convenience.get_const_tensor(value)


def downstream(value: ir.Value, through: Collection[str]) -> Iterator[tuple[ir.Node, int]]:
    """The uses of a value, nearest first, and of what these operators make from it."""
    queue, seen = deque([value]), set()
    while queue:
        for node, index in queue.popleft().uses():
            yield node, index
            if node.op_type in through and node not in seen:
                seen.add(node)
                queue.extend(node.outputs)


def shortest_path(
    start: ir.Node,
    neighbours: Callable[[ir.Node], Iterable[ir.Node]],
    through: Collection[str],
    is_goal: Callable[[ir.Node], object],
) -> list[ir.Node] | None:
    queue, seen = deque([[start]]), {start}
    while queue:
        path = queue.popleft()
        for node in neighbours(path[-1]):
            if is_goal(node):
                return [*path, node]
            if node.op_type in through and node not in seen:
                seen.add(node)
                queue.append([*path, node])
    return None


def label(node: ir.Node) -> str:
    """The operator and its name, with the PyTorch module if the exporter recorded one."""
    scopes = node.metadata_props.get("namespace", "").split("/")
    module = scopes[-2].partition(":")[0] if len(scopes) > 2 else ""
    return f"{node.op_type} {node.name!r}" + (f" in {module}" if module else "")
