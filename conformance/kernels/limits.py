"""The shapes that a kernel accepts, learnt by asking it, and the nearest one to any other."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

from ...spec.shapes import Shape

Accepts = Callable[[Shape], bool]

_HEAD_SIZES = (64, 128, 32, 256, 16, 96, 80, 512, 8, 40, 48, 72, 112, 160, 192)
_STEPS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_LENGTHS = ((256, 256), (128, 128), (1, 256), (16, 16), (512, 512), (1024, 1024))
_FEW = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
_NO_LIMIT = 2**31


@dataclass(frozen=True)
class Limits:
    head_sizes: tuple[int, ...]
    has_one_head_size: bool
    query_step: int
    key_step: int
    most_queries: int
    most_keys: int
    is_square: bool
    takes_groups: bool
    takes_batches: bool

    def nearest(self, shape: Shape, case: str) -> Shape:
        """The cases that must move are spread over the head sizes, always in the same way."""
        head_size, value_size = shape.head_size, shape.value_size
        if head_size not in self.head_sizes and len(self.head_sizes) < len(_HEAD_SIZES):
            head_size = self.head_sizes[zlib.crc32(case.encode()) % len(self.head_sizes)]
        if self.has_one_head_size or shape.value_size == shape.head_size:
            value_size = head_size
        queries = min(_rounded_up(shape.queries, self.query_step), self.most_queries)
        keys = min(_rounded_up(shape.keys, self.key_step), self.most_keys)
        if self.is_square:
            queries = keys = max(queries, keys)
        heads, kv_heads = shape.heads, shape.kv_heads
        if not self.takes_groups and heads != kv_heads:
            heads = kv_heads = 2 if shape.keys < 8192 else 1
        batch = shape.batch if self.takes_batches else 1
        return Shape(head_size, value_size, queries, keys, heads, kv_heads, batch)

    def __str__(self) -> str:
        return ", ".join(self._in_words())

    def _in_words(self) -> Iterator[str]:
        if len(self.head_sizes) < len(_HEAD_SIZES):
            yield f"head sizes of {', '.join(map(str, sorted(self.head_sizes)))}"
        for what, step, most in (
            ("queries", self.query_step, self.most_queries),
            ("keys", self.key_step, self.most_keys),
        ):
            if 1 < step < most:
                yield f"{what} in multiples of {step}"
            if most < _NO_LIMIT:
                yield f"up to {most} {what}"
        lacks = {
            "as many queries as keys": self.is_square,
            "V as wide as K": self.has_one_head_size,
            "no grouped heads": not self.takes_groups,
            "a batch of 1": not self.takes_batches,
        }
        yield from (words for words, holds in lacks.items() if holds)


def learn_limits(accepts: Accepts) -> Limits | None:
    """From one shape that it takes, one size is varied at a time. None if it takes none."""
    starts = (Shape(d, d, *lengths, 2, 2, 1) for lengths, d in product(_LENGTHS, _HEAD_SIZES))
    if (start := next(filter(accepts, starts), None)) is None:
        return None

    def takes(**sizes: int) -> bool:
        return accepts(replace(start, **sizes))

    is_square = not any(takes(keys=keys) for keys in (2 * start.keys, start.keys // 2))

    def takes_keys(count: int) -> bool:
        return takes(keys=count, queries=count if is_square else start.queries)

    def takes_queries(count: int) -> bool:
        return takes(queries=count, keys=count if is_square else start.keys)

    head_sizes = tuple(d for d in _HEAD_SIZES if takes(head_size=d, value_size=d))
    return Limits(
        head_sizes,
        has_one_head_size=not takes(value_size=start.head_size // 2),
        query_step=_step(takes_queries),
        key_step=_step(takes_keys),
        most_queries=_most(takes_queries, 512),
        most_keys=_most(takes_keys, 512 if is_square else 4096),
        is_square=is_square,
        takes_groups=takes(heads=4),
        takes_batches=takes(batch=2),
    )


def _step(takes: Callable[[int], bool]) -> int:
    """The smallest power of two of which it takes an odd multiple."""
    return next((step for step in _STEPS if takes(3 * step) or takes(step)), _STEPS[-1])


def _most(takes: Callable[[int], bool], longest_tried: int) -> int:
    if takes(longest_tried):
        return _NO_LIMIT
    return next((n for n in reversed(_FEW) if n < longest_tried and takes(n)), _NO_LIMIT)


def _rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step
