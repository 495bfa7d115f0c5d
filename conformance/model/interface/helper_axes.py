"""The side and the axes of a mask, or of another input that describes the tokens."""

from dataclasses import dataclass, replace

from . import names
from .content_axes import free_axes
from .signature import MASKS, Axis, Dim, FreeAxis, Input, NamedAxis, Side


def declared_lengths(contents: list[Input]) -> dict[Side, Dim]:
    """The length of each side that has tokens, as its first input declares it."""
    lengths: dict[Side, Dim] = {}
    for port in contents:
        if (index := port.index_of("query", "memory")) is not None:
            lengths.setdefault(port.side, port.dims[index])
    return lengths


@dataclass(frozen=True)
class HelperAxes:
    contents: list[Input]
    """The inputs that carry contents, with their axes."""

    def of(self, port: Input, masks_memory: bool) -> Input:
        """`masks_memory` says that it flows into a mask of cross-attention."""
        if not port.dims:
            return port
        if port.role == "boundaries":
            return replace(port, axes=(port.dims[0] if isinstance(port.dims[0], int) else 3,))
        has_trailing_one = len(port.dims) == 3 and port.dims[-1] == 1
        last = len(port.dims) - (2 if has_trailing_one else 1)
        port = replace(port, side=self._side(port, port.dims[last], masks_memory))
        axes = free_axes(port)
        for index, axis in self._token_axes(port, last).items():
            axes[index] = axis
        # Positions in several dimensions, as for video, come stacked before the batch.
        first = 1 if port.role == "positions" and len(port.dims) == 3 else 0
        if self._is_batch(port.dims[first], axes[first]):
            axes[first] = "batch"
        return replace(port, axes=tuple(axes))

    @property
    def _lengths(self) -> dict[Side, Dim]:
        return declared_lengths(self.contents)

    @property
    def _batch_dims(self) -> set[Dim]:
        return {p.dims[i] for p in self.contents if (i := p.index_of("batch")) is not None}

    def _side(self, port: Input, length: Dim, masks_memory: bool) -> Side:
        fitting = [side for side, dim in self._lengths.items() if dim == length]
        if len(fitting) == 1:
            return fitting[0]
        has_memory = any(content.side == "memory" for content in self.contents)
        if not has_memory or names.MAIN_SIDE.found_in(port.name):
            return "main"
        # Beside decoder_input_ids, a plain attention_mask is the encoder's.
        tokens = (content for content in self.contents if content.role != "cache")
        main_is_prefixed = any(names.MAIN_SIDE.found_in(content.name) for content in tokens)
        if masks_memory or main_is_prefixed or names.MEMORY_SIDE.found_in(port.name):
            return "memory"
        return "main"

    def _token_axes(self, port: Input, last: int) -> dict[int, NamedAxis]:
        if port.side not in self._lengths or port.role in ("lengths", "offset"):
            return {}
        length = self._lengths[port.side]
        tokens: NamedAxis = "memory" if port.side == "memory" else "query"
        if port.role in MASKS:
            keys: NamedAxis = "memory" if port.side == "memory" else "keys"
            return {last: keys} | self._row_axis(port, last)
        if port.role == "positions" or port.dims[last] == length:
            return {last: tokens}
        if port.role in (None, "zeros", "ones") and isinstance(length, str) and length in port.dims:
            return {port.dims.index(length): tokens}
        return {}

    def _row_axis(self, mask: Input, last: int) -> dict[int, NamedAxis]:
        """The axis of a mask's queries, if it has one."""
        if last == 0:
            return {}
        rows = mask.dims[last - 1]
        is_within_memory = mask.side == "memory" and rows == mask.dims[last]
        queries = self._lengths.get("memory" if is_within_memory else "main")
        comes_after_the_batch = last > 1 and rows != 1
        if comes_after_the_batch or (rows == queries and rows not in self._batch_dims):
            return {last - 1: "memory" if is_within_memory else "query"}
        return {}

    def _is_batch(self, dim: Dim, axis: Axis | int) -> bool:
        is_unclaimed = isinstance(axis, int | FreeAxis)
        fits = dim in self._batch_dims or not isinstance(dim, int)
        return bool(self._batch_dims) and is_unclaimed and fits
