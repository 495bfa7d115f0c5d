"""What each output is. The store, the bound, the comparison and the diagnosis all ask here."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .dtypes import PRECISIONS, Array, numpy_type


@dataclass(frozen=True)
class Output:
    """No field has a default, so that a new output inherits no assumption about the others."""

    name: str
    axes: tuple[str, ...]
    """As `Sizes.of` names them."""
    source: Literal["rows", "cache", "backward"]
    """`rows` can be computed, and stored, for some of the queries alone. The others are whole."""
    dtype: str | None
    """None for the dtype of Q."""
    finite: bool
    """False if an infinity can be the right answer."""

    def storage(self, precision: str) -> np.dtype[Any]:
        return numpy_type(self.dtype) if self.dtype else PRECISIONS[precision].storage

    @property
    def row_axis(self) -> int | None:
        """The axis of the queries, if the output can be taken at some of them alone."""
        return self.axes.index("queries") if self.source == "rows" else None

    @property
    def column_axes(self) -> tuple[int, ...]:
        """The axes within one token's values. An output with one number a query has none."""
        return () if self.axes[-1] == "queries" else (len(self.axes) - 1,)

    def at_rows(self, values: Array, rows: Array | slice) -> Array:
        """The part of this output that belongs to these queries."""
        if self.row_axis is None:
            return values
        return values[(slice(None),) * self.row_axis + (rows,)]
