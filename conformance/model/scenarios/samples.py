"""A batch of inputs, described by which of its tokens are real."""

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np

from ....spec.dtypes import Array
from ..interface.signature import Side, Signature, Sizes

Padding = Literal["right", "left", "holes", "empty"]
PADDINGS: tuple[Padding, ...] = get_args(Padding)
Tokens = dict[Side, Array]
"""For each side, a boolean table of batch by tokens."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Its contents depend only on row and position, so a part of it is a sample too."""

    real: Tokens
    """The main side begins with the tokens that are in the cache."""
    past: int = 0
    changed: Tokens = field(default_factory=dict)
    """Where the contents are replaced by others."""
    triangular: bool = False
    """Whether masks with a row for each query hide the future."""
    own: bool = False
    """Whether the values are the user's."""
    is_uniform: bool = False
    """Whether each row repeats one token, after a cache of zeros."""
    first_position: int = 0
    inserted: range = range(0)
    """Places of the main side that hold padding and push the later tokens along."""
    spare_slots: int = 0
    """If set, the unused slots of the caches have other contents. One that grows gets this many."""

    @property
    def sizes(self) -> Sizes:
        batch, keys = self.real["main"].shape
        return {
            "batch": batch,
            "query": keys - self.past,
            "past": self.past,
            "keys": keys,
            "memory": self.real["memory"].shape[1],
        }

    @property
    def has_padding(self) -> bool:
        return not all(real.all() for real in self.real.values())

    @property
    def has_empty_row(self) -> bool:
        return not all(real.any(axis=1).all() for real in self.real.values())

    @property
    def is_padded_at_an_end(self) -> bool:
        return not all(real[:, [0, -1]].all() for real in self.real.values())

    def padded(self, side: Side, real: Array) -> "Sample":
        return replace(self, real={**self.real, side: real})

    def with_padding_at(self, place: int, count: int) -> "Sample":
        real = np.insert(self.real["main"], [place] * count, False, axis=1)
        return replace(self.padded("main", real), inserted=range(place, place + count))

    def without_insertion(self) -> "Sample":
        kept = ~np.isin(np.arange(self.sizes["keys"]), self.inserted)
        past = int(kept[: self.past].sum())
        return replace(
            self.padded("main", self.real["main"][:, kept]), past=past, inserted=range(0)
        )

    def drop_inserted(self, array: Array, axis: int) -> Array:
        """From an array that holds the last so many tokens along this axis."""
        end = self.sizes["keys"]
        return np.compress(
            ~np.isin(np.arange(end - array.shape[axis], end), self.inserted), array, axis
        )

    def boundaries(self, count: int) -> Array:
        """Where packed sequences of about equal length begin and end."""
        return np.linspace(0, self.sizes["query"], count).astype(int)

    def part(self, start: int, stop: int) -> "Sample":
        """These tokens of the main side, with those before them in the cache."""
        return replace(self.padded("main", self.real["main"][:, :stop]), past=start)


def unpadded(signature: Signature, other_sizes: Sizes | None = None) -> Sample:
    sizes = signature.sizes | (other_sizes or {})
    real: Tokens = {
        "main": np.ones((sizes["batch"], sizes["past"] + sizes["query"]), bool),
        "memory": np.ones((sizes["batch"], sizes["memory"]), bool),
    }
    return Sample(real, sizes["past"], triangular=signature.causal)


def real_tokens(style: Padding, batch: int, length: int) -> Array:
    """Neighbouring rows differ, so that a mask on the wrong row shows."""
    at, row = np.arange(length), np.arange(batch)[:, None]
    if style == "holes":
        return np.array((at % 3 != (row + 1) % 3) | (at == 0) | (at == length - 1))
    hidden = np.array([length // 3, 1, 2 * length // 3])[row % 3].clip(1, length - 1)
    return np.array(at >= hidden if style == "left" else at < length - hidden)


def shared_tokens(first: Sample, other: Sample) -> Tokens:
    """The tokens whose outputs must be the same in two samples."""
    shared: Tokens = {}
    for side, real in other.real.items():
        rows, length = real.shape
        shared[side] = real & first.real[side][:rows, :length] & ~other.changed.get(side, ~real)
    # With nothing to attend to in the memory, the whole row is undefined.
    shared["main"] = shared["main"] & shared["memory"].any(axis=1, keepdims=True)
    return shared
