"""The sizes that a kernel sees, as they are spelt in the names of generated cases."""

import re
from dataclasses import dataclass, replace
from typing import Self

from .problem import Form, Sizes

_NUMBER = r"([1-9]\d{0,5})"
_SPELLING = re.compile(
    rf"d{_NUMBER}(?:v{_NUMBER})?-q{_NUMBER}-k{_NUMBER}-h{_NUMBER}x{_NUMBER}-b{_NUMBER}"
)
_MOST_ELEMENTS = 2**28


@dataclass(frozen=True)
class Shape:
    head_size: int
    value_size: int
    queries: int
    keys: int
    """With those of the past."""
    heads: int
    kv_heads: int
    batch: int

    @classmethod
    def of(cls, sizes: Sizes) -> Self:
        named = vars(sizes) | {"keys": sizes.total}
        del named["past"]
        return cls(**named)

    @classmethod
    def parse(cls, text: str) -> Self:
        """It raises ValueError for text that `str` would not give, or for absurd sizes."""
        if not (found := _SPELLING.fullmatch(text)):
            raise ValueError(text)
        shape = cls(*(int(number or found[1]) for number in found.groups()))
        widest = max(shape.head_size, shape.value_size, min(shape.queries, shape.keys))
        elements = shape.batch * shape.heads * max(shape.queries, shape.keys) * widest
        if str(shape) != text or shape.heads % shape.kv_heads or elements > _MOST_ELEMENTS:
            raise ValueError(text)
        return shape

    def __str__(self) -> str:
        value = f"v{self.value_size}" if self.value_size != self.head_size else ""
        lengths = f"q{self.queries}-k{self.keys}"
        return f"d{self.head_size}{value}-{lengths}-h{self.heads}x{self.kv_heads}-b{self.batch}"

    def sizes_like(self, form: Form, old: Sizes) -> Sizes:
        """With a past, the new keys follow the queries and the past takes up the rest."""
        sizes = Sizes(past=0, **vars(self))
        if form.cache != "past":
            return sizes
        new_keys = min(max(old.keys + self.queries - old.queries, 1), self.keys)
        return replace(sizes, keys=new_keys, past=self.keys - new_keys)
