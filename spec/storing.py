"""How a cache is stored (SPEC.md, section 7): in pages, or as codes with a scale."""

import random
from typing import NamedTuple

import numpy as np

from .dtypes import Array, numpy_type

STALE_KEY, STALE_VALUE = 3.0, 1000.0
"""What an unused slot holds. It is finite, as 3.8 leaves NaN there open."""
LARGEST_CODE = {"int8": 127, "int4": 7, "float8": 448}
RING_SLOTS = 8
"""The capacity of a circular cache."""
_SPARE_PAGES = 2


class Pages(NamedTuple):
    table: Array
    """For each batch item, the numbers of its pages in order."""
    size: int

    def pool(self, x: Array, stale: float) -> Array:
        """K or V with the axes page, head, token and feature."""
        shape = (self.table.max() + _SPARE_PAGES, x.shape[1], self.size, x.shape[3])
        pool = np.full(shape, stale, x.dtype)
        item, token = np.indices((x.shape[0], x.shape[2]))
        pool[self.table[item, token // self.size], :, token % self.size] = x.swapaxes(1, 2)
        return pool

    def gathered(self, pool: Array, keys: int) -> Array:
        """What a kernel reads through this table."""
        token = np.arange(keys)
        return pool[self.table[:, token // self.size], :, token % self.size].swapaxes(1, 2)


def pages_for(k: Array, v: Array, settled: Array, size: int) -> Pages:
    """7.5: in a shuffled order. An item shares the first item's pages where they hold the same.

    `settled` counts each item's keys that this call does not write.
    """
    batch, each = k.shape[0], -(-k.shape[2] // size)
    chance = random.Random(0)
    order = np.argsort([chance.random() for _ in range(batch * each)])
    table = 1 + order.reshape(batch, each)
    for item in range(1, batch):
        for page in range(max(min(settled[0], settled[item]), 0) // size):
            tokens = np.s_[:, page * size : (page + 1) * size]
            if all(np.array_equal(x[item][tokens], x[0][tokens]) for x in (k, v)):
                table[item, page] = table[0, page]
    return Pages(table, size)


def quantised(x: Array, scale: Array, kind: str) -> Array:
    """7.6: the nearest value that a code can stand for."""
    codes = np.clip(x / scale, -LARGEST_CODE[kind], LARGEST_CODE[kind])
    if kind == "float8":
        return np.asarray(codes.astype(numpy_type("float8_e4m3fn")).astype(np.float64) * scale)
    return np.asarray(np.rint(codes) * scale)
