"""What the sweep varies, the levels of each factor, and what is cheap enough to run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from .points import HIDINGS, Point

HEAD_SIZES = tuple(
    (d, 128 if d == 192 else d) for d in (32, 40, 64, 72, 80, 96, 128, 192, 256, 512)
)
"""Of Q and K, and of V. They differ in latent attention."""
QUERIES = (1, 3, 8, 33, 130)
KEYS = (33, 64, 127, 256, 513, 1024, 2049, 4100)
HEADS = ((3, 3), (4, 2), (8, 2), (14, 2), (16, 2), (32, 2), (6, 1))
"""Of Q, and of K and V."""
BATCHES = (1, 3)

_MOST_KEY_ELEMENTS = 2**20 + 2**17
_MOST_PRODUCTS = 2**27
_MOST_SCORES = 2**21
_GRADIENT_COST = 8
"""Their reference needs every row, and several times the products."""


@dataclass(frozen=True)
class Factor:
    name: str
    levels: tuple[Any, ...]
    of: Callable[[Point], Any]
    set_to: Callable[[Point, Any], Point]

    def neighbours(self, point: Point) -> Iterator[Point]:
        """The point with each other level, where that can be run."""
        others = (self.set_to(point, level) for level in self.levels if level != self.of(point))
        return (other for other in others if other.is_possible and is_affordable(other, slack=8))


def _of_sizes(name: str, levels: tuple[Any, ...], *axes: str) -> Factor:
    def of(point: Point) -> Any:
        sizes = tuple(getattr(point.shape, axis) for axis in axes)
        return sizes if len(axes) > 1 else sizes[0]

    def set_to(point: Point, level: Any) -> Point:
        return point.with_sizes(**dict(zip(axes, level if len(axes) > 1 else [level], strict=True)))

    return Factor(name, levels, of, set_to)


FACTORS = (
    _of_sizes("head size", HEAD_SIZES, "head_size", "value_size"),
    _of_sizes("queries", QUERIES, "queries"),
    _of_sizes("keys", KEYS, "keys"),
    _of_sizes("heads", HEADS, "heads", "kv_heads"),
    _of_sizes("batch", BATCHES, "batch"),
    Factor("hiding", tuple(HIDINGS), lambda p: p.hiding, lambda p, to: replace(p, hiding=to)),
    Factor("scale", (False, True), lambda p: p.is_scaled, lambda p, to: replace(p, is_scaled=to)),
)


def is_affordable(point: Point, slack: float = 1) -> bool:
    shape = point.shape
    scores = shape.batch * shape.heads * shape.queries * shape.keys
    key_elements = shape.batch * shape.kv_heads * shape.keys * shape.head_size
    if point.has_gradients:
        scores *= _GRADIENT_COST
        key_elements *= _GRADIENT_COST * shape.heads // shape.kv_heads // 4
    return (
        key_elements <= slack * _MOST_KEY_ELEMENTS
        and scores <= slack * _MOST_SCORES
        and scores * shape.head_size <= slack * _MOST_PRODUCTS
    )
