"""Random numbers that are the same, bit for bit, on every machine and NumPy version."""

import hashlib
import math
from functools import cache

import numpy as np

from .dtypes import Array


class Draw:
    """Uses only PCG64's raw bits and exact arithmetic: NumPy's distributions may change."""

    def __init__(self, seed: str) -> None:
        self._bits = np.random.PCG64(int.from_bytes(hashlib.sha256(seed.encode()).digest()[:16]))

    def uniform(self, *shape: int) -> Array:
        """In [0, 1)."""
        raw: Array = self._bits.random_raw(math.prod(shape)) >> np.uint64(11)
        return raw.astype(np.int64).reshape(shape) * 2.0**-53

    def bell(self, *shape: int) -> Array:
        """Mean 0, variance 1, within ±3, with full mantissas: a sum of three uniform numbers."""
        raw = self._bits.random_raw(math.prod(shape)).view(np.int64)
        low = 2**21 - 1
        total: Array = (raw & low) + (raw >> 21 & low) + (raw >> 42 & low)
        return (total - 1.5 * low).reshape(shape) * (2 / low)


class QuickDraw(Draw):
    """For large inputs: `bell` is a stretch of one table, from a seeded place, in float32."""

    def bell(self, *shape: int) -> Array:
        count, table = math.prod(shape), _table()
        start = int(self.uniform(1)[0] * max(table.size - count, 2**16))
        stretch = table[start : start + count]
        return stretch.reshape(shape).copy() if stretch.size == count else np.resize(stretch, shape)


@cache
def _table() -> Array:
    return Draw("table").bell(2**22 + 1).astype(np.float32)
