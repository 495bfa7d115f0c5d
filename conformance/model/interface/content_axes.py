"""Where the batch and the tokens lie in the inputs that carry contents."""

from dataclasses import dataclass, replace

from . import names
from .signature import CONTENTS, MASKS, Axis, Dim, FreeAxis, Input, NamedAxis


def free_axes(port: Input) -> list[Axis | int]:
    """The axes of an input of which nothing is known yet."""
    return [
        dim if isinstance(dim, int) else FreeAxis(dim or f"{port.name}:{index}")
        for index, dim in enumerate(port.dims)
    ]


@dataclass(frozen=True)
class ContentAxes:
    ports: list[Input]
    """All the inputs, since they share their axes."""
    tokens_first: bool
    """Whether the tokens come before the batch where no name tells."""

    def of(self, port: Input, is_signal: bool) -> Input:
        """A signal is an image or audio, from which the model makes its own tokens."""
        axes, rank = free_axes(port), len(port.dims)
        if self._is_one_for_each_row(port):
            return replace(port, axes=("batch", *axes[1:]))
        unclaimed = list(range(rank))
        if is_signal or _has_room_for_tokens(port):
            batch = self._batch_index(port, is_signal)
            axes[batch] = "batch"
            unclaimed.remove(batch)
        if unclaimed and not is_signal and not (rank == 1 and port.is_float):
            tokens = self._token_index(port, unclaimed)
            if not port.is_ring and not self._is_recurrent_state(port, tokens):
                axes[tokens] = _token_axis(port)
        return replace(port, axes=tuple(axes))

    @property
    def _batch_dim(self) -> Dim:
        """The batch as the file declares it."""
        dims = [dim for port in self.ports for dim in port.dims if isinstance(dim, str)]
        named = [dim for dim in dims if names.BATCH_IN_SHORT.found_in(dim)]
        masks = [port.dims for port in self.ports if port.role in MASKS]
        of_masks = [dims[0] for dims in masks if len(dims) == 2 and dims[0] != dims[1]]
        contents = [port.dims for port in self.ports if port.role in CONTENTS]
        of_contents = [dims[1 if self.tokens_first else 0] for dims in contents if len(dims) > 1]
        return next((found[0] for found in (named, of_masks, of_contents) if any(found[:1])), None)

    def _is_one_for_each_row(self, port: Input) -> bool:
        """One value or one vector for each row, such as a time step, has no tokens."""
        batch = self._batch_dim
        if not port.dims or _has_room_for_tokens(port) or port.dims[0] != batch:
            return False
        contents = (other for other in self.ports if other.role in CONTENTS)
        others_have_it = any(batch in p.dims and _has_room_for_tokens(p) for p in contents)
        return others_have_it or bool(names.BATCH.found_in(batch))

    def _batch_index(self, port: Input, is_signal: bool) -> int:
        batch, dims = self._batch_dim, port.dims
        if isinstance(batch, str) and batch in dims:
            return dims.index(batch)
        only_second_fits = dims[0] != batch and dims[1] == batch
        either_fits = dims[0] == dims[1]
        stacks_keys_and_values = len(dims) == 5 and dims[0] == 2 and not is_signal
        if only_second_fits or (either_fits and self.tokens_first) or stacks_keys_and_values:
            return 1
        return 0

    def _token_index(self, port: Input, unclaimed: list[int]) -> int:
        dims, last = port.dims, len(port.dims) - 1
        masks = [mask for mask in self.ports if mask.role in MASKS and port.role != "cache"]
        masked_dims = {mask.dims[-1] for mask in masks if mask.dims}

        def likelihood(index: int) -> tuple[bool, bool, bool]:
            dim = dims[index]
            is_dynamic = not isinstance(dim, int) and not names.HEADS.found_in(dim)
            return is_dynamic, dim in masked_dims, index == last - 1

        # Features come last, unless only the last axis can be the length.
        lengthy = [i for i in unclaimed if not isinstance(dims[i], int) or dims[i] in masked_dims]
        ends_in_features = port.is_float and port.role != "cache" and lengthy != [last]
        return max(unclaimed[:-1] if ends_in_features else unclaimed, key=likelihood)

    def _is_recurrent_state(self, port: Input, tokens: int) -> bool:
        """A cache of fixed size, beside others that grow or named as a state."""
        caches = [other for other in self.ports if other.role == "cache"]
        others_grow = any(not isinstance(dim, int) for cache in caches for dim in cache.dims[2:])
        is_a_state = others_grow or bool(names.RECURRENT_STATE.found_in(port.name))
        return _token_axis(port) == "past" and is_a_state and isinstance(port.dims[tokens], int)


def _has_room_for_tokens(port: Input) -> bool:
    """Whether it has axes for both a batch and tokens. Floats need one more, for their features."""
    return len(port.dims) >= (3 if port.is_float else 2)


def _token_axis(port: Input) -> NamedAxis:
    if port.side == "memory":
        return "memory"
    return "past" if port.role == "cache" else "query"
