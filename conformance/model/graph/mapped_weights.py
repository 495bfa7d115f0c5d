"""A model whose large weights stay in its file, and take memory only while they are used.

Protobuf would copy each of them twice, and again on every use. So the file's fields are walked
here, and the library is given all but those bytes.
"""

import math
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

from ....spec.dtypes import Array

LARGE_BYTES = 2**16
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
"""Protobuf's wire types."""
_MOST_FIELDS = 2**21
"""Of one message. A graph at the limit of nodes has a quarter of this."""


class _Field(NamedTuple):
    number: int
    start: int
    content: int
    """Where its value begins, after the tag and any length."""
    end: int


def read_model(path: Path) -> ir.Model:
    """Raises a DecodeError if it is not protobuf."""
    proto, places = onnx.ModelProto(), {}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for part in _fields(data, 0, len(data)):
            if part.number != onnx.ModelProto.GRAPH_FIELD_NUMBER:
                proto.MergeFromString(data[part.start : part.end])
                continue
            for field in _fields(data, part.content, part.end):
                is_weight = field.number == onnx.GraphProto.INITIALIZER_FIELD_NUMBER
                if is_weight and (apart := _without_its_data(data, field)):
                    proto.graph.initializer.append(tensor := apart[0])
                    places[tensor.name] = apart[1]
                else:
                    proto.graph.MergeFromString(data[field.start : field.end])
    model = ir.serde.deserialize_model(proto)
    ir.external_data.set_base_dir(model.graph, path.parent)
    for name, offset in places.items():
        value = model.graph.initializers[name]
        assert value.const_value is not None
        value.const_value = _Mapped(path.absolute(), offset, value.const_value)
    return model


class _Mapped(ir.LazyTensor):
    """Each array that it gives is a new view of the file, whose pages go when the array does."""

    def __init__(self, path: Path, offset: int, like: ir.TensorProtocol) -> None:
        shape = ir.Shape(like.shape.numpy())
        super().__init__(lambda: ir.Tensor(self.numpy()), like.dtype, shape, name=like.name)
        self._path, self._offset = path, offset

    def numpy(self) -> Array:
        with self._path.open("rb", buffering=0) as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        array = np.frombuffer(data, self.dtype.numpy(), self.size, self._offset)
        return array.reshape(self.shape.numpy())


def _without_its_data(data: mmap.mmap, weight: _Field) -> tuple[onnx.TensorProto, int] | None:
    """And the offset of its data. None if it is small, or not stored as a plain array."""
    if weight.end - weight.content < LARGE_BYTES:
        return None
    tensor, raw = onnx.TensorProto(), None
    for field in _fields(data, weight.content, weight.end):
        if field.number == onnx.TensorProto.RAW_DATA_FIELD_NUMBER:
            raw = field
        else:
            tensor.MergeFromString(data[field.start : field.end])
    if raw is None or tensor.external_data or tensor.data_type not in list(ir.DataType):
        return None
    dtype = ir.DataType(tensor.data_type)
    if not (dtype.is_floating_point() or dtype.is_integer()) or dtype.bitwidth < 8:
        return None
    is_whole = math.prod(tensor.dims) * dtype.itemsize == raw.end - raw.content
    return (tensor, raw.content) if is_whole else None


def _fields(data: mmap.mmap, start: int, end: int) -> Iterator[_Field]:
    for _ in range(_MOST_FIELDS):
        if start == end:
            return
        tag, content = _varint(data, start)
        number, kind = divmod(tag, 8)
        if kind == _SIZED:
            size, content = _varint(data, content)
        elif kind == _VARINT:
            size = _varint(data, content)[1] - content
        else:
            size = _FIXED_BYTES.get(kind, end)
        if not number or content + size > end:
            break
        yield _Field(number, start, content, content + size)
        start = content + size
    raise DecodeError


def _varint(data: mmap.mmap, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise DecodeError
