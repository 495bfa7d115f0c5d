"""The meaning of each input and output, and the sizes at which the model is tried."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from ....spec.dtypes import Tensors
from . import names

Dim = int | str | None
"""An axis as the file declares it."""
Side = Literal["main", "memory"]
"""The sequence that the model's queries come from, or the one that it cross-attends to."""
NamedAxis = Literal["batch", "query", "past", "keys", "memory"]
"""`keys` is as long as `past` and `query` together."""
Role = Literal[
    "ids",
    "features",
    "cache",
    "mask",
    "hide-mask",
    "additive-mask",
    "lengths",
    "positions",
    "offset",
    "cache-flag",
    "boundaries",
    "zeros",
    "ones",
]
Layout = Literal["tokens", "pooled", "unaligned", "state"]
"""An output holds something for each token; for each row; for each row and for places that are
not the tokens; or a state that only a later step can judge."""

ROLES: tuple[Role, ...] = get_args(Role)
CONTENTS: tuple[Role, ...] = ("ids", "features", "cache")
MASKS: tuple[Role, ...] = ("mask", "hide-mask", "additive-mask")
_HEAVY_ELEMENTS = 100_000
_NO_LIMIT = 2**31


@dataclass(frozen=True)
class FreeAxis:
    """A dynamic axis that is neither the batch nor a sequence, as an image's height."""

    name: str


Axis = NamedAxis | FreeAxis
Sizes = dict[Axis, int]


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    dtype: np.dtype[Any]
    dims: tuple[Dim, ...]
    side: Side = "main"
    axes: tuple[Axis | int, ...] = ()
    """What each axis follows, or its size if it follows nothing."""

    def index_of(self, *axes: Axis) -> int | None:
        return next((index for index, axis in enumerate(self.axes) if axis in axes), None)

    @property
    def token_axis(self) -> int | None:
        return self.index_of("query", "past", "keys", "memory")

    @property
    def is_float(self) -> bool:
        return self.dtype.kind not in "iub"

    @property
    def holds_codes(self) -> bool:
        """Whether it has the type of a quantised cache of integers."""
        return self.dtype.name in ("int8", "uint8")

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(axis if isinstance(axis, int) else sizes[axis] for axis in self.axes)

    def dynamic_dims(self) -> list[tuple[str, Axis]]:
        """Each name that the file gives to an axis, with what that axis follows."""
        pairs = zip(self.dims, self.axes, strict=True)
        return [(d, axis) for d, axis in pairs if isinstance(d, str) and not isinstance(axis, int)]


@dataclass(frozen=True)
class Input(Port):
    role: Role | None = None
    """None if it is unclear."""
    vocabulary: int = 0
    pad_id: int | None = None
    """The id from which the graph makes its own padding mask."""
    present: str = ""
    """For a cache, the output that holds its next value."""
    is_ring: bool = False
    """For a cache, whether it has a fixed size and holds only the newest tokens."""

    @property
    def holds_the_past(self) -> bool:
        """Whether it stands for any number of tokens, with no axis that counts them."""
        is_a_state = self.role == "cache" and self.token_axis is None and bool(self.present)
        return self.is_ring or (is_a_state and self.side == "main")

    @property
    def is_square(self) -> bool:
        """Whether this is a mask with a row for each query of self-attention."""
        return self.role in MASKS and "query" in self.axes and "keys" in self.axes

    @property
    def can_mark_padding(self) -> bool:
        """A square mask that the whole batch shares can only be a causal one."""
        return "batch" in self.axes or not self.is_square


@dataclass(frozen=True)
class Output(Port):
    layout: Layout = "pooled"
    is_masked: bool = False
    """Whether the graph hides some of its values on purpose, as it does forbidden logits."""

    @property
    def holds_labels(self) -> bool:
        """Whole numbers, such as an argmax, are right or wrong and never near."""
        return not self.is_float


@dataclass(frozen=True)
class Lengths:
    """Of the main side, with the tokens in the cache."""

    by_prefill: int = 0
    by_cache: int = 0
    """The longest that is cheap enough to try in one step, and with a made-up cache."""
    limit: int | None = None
    """The longest at which the file runs, if it was seen to stop."""
    claimed: int | None = None
    """The longest at which it should."""
    thresholds: tuple[int, ...] = ()
    """Past each of these it changes its ways."""
    windows: tuple[int, ...] = ()
    """Those of the thresholds that a site was seen to have as its window."""
    asked: tuple[int, ...] = ()

    @property
    def reachable(self) -> int:
        return min(self.limit or _NO_LIMIT, self.claimed or _NO_LIMIT)


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Input, ...] = ()
    outputs: tuple[Output, ...] = ()
    fixed: Sizes = field(default_factory=dict)
    """The axes that the file or the user pins."""
    capacity: int | None = None
    """The length of a cache that is allocated once and filled in place."""
    sizes: Sizes = field(default_factory=dict)
    """The size of every axis in the usual sample."""
    causal: bool = False
    given: Tensors = field(default_factory=dict)
    """The user's own inputs."""
    lengths: Lengths = field(default_factory=Lengths)
    takes_last_keys: bool = False
    """Whether its operators know only where each row ends, and so promise only right padding."""

    def having(self, *roles: Role, side: Side | None = None) -> list[Input]:
        return [port for port in self.inputs if port.role in roles and side in (None, port.side)]

    def output(self, name: str) -> Output:
        return next(port for port in self.outputs if port.name == name)

    def has_axis(self, axis: Axis) -> bool:
        return any(axis in p.axes or (axis == "past" and p.holds_the_past) for p in self.inputs)

    def varies(self, axis: Axis) -> bool:
        return axis not in self.fixed and self.has_axis(axis)

    def has_tokens(self, side: Side) -> bool:
        """Whether a side arrives as a sequence of tokens, and not as an image or a signal."""
        return any(port.token_axis is not None for port in self.having(*CONTENTS, side=side))

    @property
    def free_sizes(self) -> dict[FreeAxis, int]:
        return {axis: size for axis, size in self.sizes.items() if isinstance(axis, FreeAxis)}

    @property
    def is_heavy(self) -> bool:
        """Whether a row is so large that a smaller batch saves real time and memory."""
        one_row: Sizes = {**self.sizes, "batch": 1}
        rows = (math.prod(port.shape(one_row)) for port in self.having("features"))
        return max(rows, default=0) > _HEAVY_ELEMENTS

    @property
    def token_inputs(self) -> set[str]:
        """Those from which the main side's queries are made."""
        return {port.name for port in self.having("ids", "features", side="main")}

    @property
    def generates(self) -> bool:
        """Whether it is a decoder on its own, whose prompts get padded to fill a batch."""
        sizes = {(port.vocabulary,) for port in self.having("ids")}
        predicts = any(port.axes[-1:] in sizes for port in self.outputs)
        return self.causal and not self.has_axis("memory") and (predicts or self.has_axis("past"))

    @property
    def pads_by_id(self) -> bool:
        return any(port.pad_id is not None for port in self.inputs)

    @property
    def returns_its_cache(self) -> bool:
        return all(port.present for port in self.having("cache", side="main"))

    @property
    def has_token_output(self) -> bool:
        """Whether some output has a value for each token of the main side."""
        return any(port.layout == "tokens" and port.side == "main" for port in self.outputs)

    @property
    def has_memory(self) -> bool:
        return bool(self.having(*CONTENTS, side="memory"))

    @property
    def has_caches(self) -> bool:
        return bool(self.having("cache") or self.cache_outputs)

    @property
    def cache_outputs(self) -> set[str]:
        """The file of a first step returns caches that it does not take."""
        taken = {port.present for port in self.inputs if port.present}
        return taken | {p.name for p in self.outputs if names.RETURNED_CACHE.found_in(p.name)}

    @property
    def has_padders(self) -> bool:
        return bool(self.padders("main") or self.padders("memory"))

    def padders(self, side: Side) -> list[Input]:
        """The inputs that can tell the model which tokens of a side are padding."""
        found = []
        for port in self.having(*MASKS, "lengths", side=side):
            is_of_tokens = port.token_axis is not None
            if port.role == "lengths":
                is_of_tokens = self.has_tokens(side)
            if is_of_tokens and port.can_mark_padding:
                found.append(port)
        return found or [port for port in self.having("ids", side=side) if port.pad_id is not None]
