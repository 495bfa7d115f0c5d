"""An ONNX file as a graph, or one line on why it is none."""

import logging
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx_ir as ir
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from onnx_ir.passes.common import InlinePass, NameFixPass

from ...errors import UsageError
from .mapped_weights import read_model
from .walking import ends, weights

MAX_FILE_BYTES = 2**31
MAX_NODES = 500_000
_LFS = b"version https://git-lfs"


def load(path: Path) -> ir.Model:
    """The model with its functions inlined. Large weights stay on disk until they are used."""
    logging.getLogger("onnx_ir").setLevel(logging.ERROR)
    model = _parse(path)
    if _inlined_size(path, model) > MAX_NODES:
        raise UsageError(f"{path} has more than {MAX_NODES:,} nodes, with its functions inlined")
    try:
        InlinePass()(model)
        model.graph.sort()
        NameFixPass()(model)
    except (ValueError, RecursionError, ir.passes.PassError) as error:
        raise UsageError(f"{path} is not a valid graph: {error}".splitlines()[0]) from None
    for value in ends(model.graph):
        if not isinstance(value.type, ir.TensorType) or value.dtype == ir.DataType.STRING:
            raise UsageError(f"{path}: {value.name!r} is not a tensor of numbers")
    for tensor in weights(model):
        if isinstance(tensor, ir.ExternalTensor):
            _require_data(path, tensor)
    return model


def _parse(path: Path) -> ir.Model:
    _require_content(path)
    if path.stat().st_size >= MAX_FILE_BYTES:
        raise UsageError(f"{path} is over 2 GiB, ONNX's limit; larger weights are external data")
    try:
        model = read_model(path)
    except (DecodeError, UnicodeDecodeError, ir.serde.SerdeError):
        raise UsageError(f"{path} is not an ONNX model, or is truncated") from None
    if not model.graph.outputs or not model.opset_imports:
        raise UsageError(f"{path} is not an ONNX model, or is truncated: it has no whole graph")
    return model


def _inlined_size(path: Path, model: ir.Model) -> int:
    """The nodes that inlining would visit. A few small functions can make billions."""
    bodies = {
        name: [node.op_identifier() for node in function.all_nodes()]
        for name, function in model.functions.items()
    }
    sizes: dict[ir.OperatorIdentifier, int] = {}
    try:
        for name in TopologicalSorter(bodies).static_order():
            called = sum(sizes[callee] for callee in bodies.get(name, ()))
            sizes[name] = min(1 + called, MAX_NODES + 1)
    except CycleError as cycle:
        _, function, _ = cycle.args[1][0]
        raise UsageError(f"{path} is not a valid graph: {function!r} calls itself") from None
    main = sum(sizes.get(node.op_identifier(), 1) for node in model.graph.all_nodes())
    return max([main, *sizes.values()])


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
