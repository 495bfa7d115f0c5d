"""What each input and output of a model means."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Dim = int | str | None
Side = Literal["main", "memory"]
"""The sequence that the model's queries come from, or the one that it cross-attends to."""

MASKS = ("mask", "hide-mask", "additive-mask")
PADDINGS = ("right", "left", "holes", "empty")
CONTENTS = ("ids", "features", "cache")
ROLES = (*CONTENTS, *MASKS, "lengths", "positions", "offset", "cache-flag", "zeros", "ones")


@dataclass(frozen=True)
class Port:
    name: str
    dtype: np.dtype[Any]
    dims: tuple[Dim, ...]
    """As the file declares them."""
    role: str = ""
    side: Side = "main"
    axes: tuple[int | str, ...] = ()
    """For each axis a size, or `batch`, `query`, `past`, `keys`, `memory` or a free axis's name."""
    vocabulary: int = 0
    pad_id: int | None = None
    """The id from which the graph makes its own padding mask."""
    present: str = ""
    """For a cache, the output that holds its next value."""

    def axis(self, *labels: str) -> int | None:
        return next((i for i, label in enumerate(self.axes) if label in labels), None)

    @property
    def token_axis(self) -> int | None:
        return self.axis("query", "past", "keys", "memory")

    @property
    def square(self) -> bool:
        """Whether this is a mask with a row for each query of self-attention."""
        return self.role in MASKS and {"query", "keys"} <= set(self.axes)


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...] = ()
    """Their role is `tokens`, `pooled`, `unaligned` or `cache`."""
    fixed: dict[str, int] = field(default_factory=dict)
    """The axes that the file or the user pins. `capacity` is the length of a preallocated cache."""
    sizes: dict[str, int] = field(default_factory=dict)
    """The size of every axis in the usual sample."""
    causal: str = ""
    """The evidence that the main sequence is causal, if there is any."""
    paddings: tuple[str, ...] = PADDINGS
    given: dict[str, Any] = field(default_factory=dict)
    """The user's own sample inputs."""

    def having(self, *roles: str, side: Side | None = None) -> list[Port]:
        return [port for port in self.inputs if port.role in roles and side in (None, port.side)]

    def varies(self, label: str) -> bool:
        return label not in self.fixed and any(label in port.axes for port in self.inputs)

    def tokens(self, side: Side) -> bool:
        """Whether a side arrives as a sequence of tokens, and not as an image or a signal."""
        return any(port.token_axis is not None for port in self.having(*CONTENTS, side=side))

    @property
    def heavy(self) -> bool:
        """Whether a batch item is so large that a smaller batch saves real time and memory."""
        rows = (
            math.prod(
                self.sizes.get(a, 1) if isinstance(a, str) else a for a in p.axes if a != "batch"
            )
            for p in self.having("features")
        )
        return max(rows, default=0) > 100_000

    @property
    def pads_by_id(self) -> bool:
        return any(port.pad_id is not None for port in self.inputs)

    def padders(self, side: Side) -> list[Port]:
        """The inputs that can tell the model which tokens of a side are padding."""
        masks = [
            port
            for port in self.having(*MASKS, "lengths", side=side)
            if (self.tokens(side) if port.role == "lengths" else port.token_axis is not None)
            and ("batch" in port.axes or not port.square)
        ]
        return masks or [port for port in self.having("ids", side=side) if port.pad_id is not None]
