"""Tables of batch by tokens, fitted to the axes of an input or an output."""

import numpy as np

from ....spec.dtypes import Array
from ..interface.signature import Port


def spread(port: Port, table: Array, token_axis: int | None) -> Array:
    """The table, shaped to broadcast against the port."""
    batch_axis = port.index_of("batch")
    if batch_axis is None:
        table = table[:1]
    shape = [1] * len(port.axes)
    for axis, size in zip((batch_axis, token_axis), table.shape, strict=True):
        if axis is not None:
            shape[axis] = size
    tokens_first = batch_axis is not None and token_axis is not None and token_axis < batch_axis
    return (table.T if tokens_first else table).reshape(shape)


def window(table: Array, start: int, length: int) -> Array:
    """These columns. Those past the table's end are false."""
    part = table[:, start : start + length]
    return np.pad(part, ((0, 0), (0, length - part.shape[1])))
