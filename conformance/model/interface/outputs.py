"""Where the batch and the tokens lie in each output, from its shape at the usual sizes."""

from collections.abc import Mapping
from dataclasses import replace

from ..graph.network import Network
from ..graph.output_origins import has_mask_fill, is_product_of_matrices
from . import names
from .roles import declared_dims
from .signature import Axis, Dim, Input, NamedAxis, Output, Side, Signature

Shape = tuple[int, ...]


def read_outputs(
    network: Network, signature: Signature, shapes: Mapping[str, Shape]
) -> tuple[Output, ...]:
    widths, batch = network.weight_widths(), signature.sizes["batch"]
    caches = {cache.present: cache for cache in reversed(signature.having("cache"))}
    outputs = []
    for name, value in network.outputs.items():
        assert value.dtype is not None
        shape = shapes[name]
        port = Output(name, value.dtype.numpy(), declared_dims(value), axes=shape)
        port = replace(port, is_masked=port.is_float and has_mask_fill(value))
        if batch > 1 and shape == (batch, batch) and is_product_of_matrices(value):
            outputs.append(port)  # Each row is scored against each other, as in CLIP's logits.
        elif name in caches and len(caches[name].axes) == len(shape):
            outputs.append(_as_next_cache(port, caches[name], signature))
        else:
            outputs.append(_AxisFinder(signature, port, shape, widths).output())
    return tuple(outputs)


def _dims_of(port: Output) -> tuple[Dim, ...]:
    """One for each axis that the output really has."""
    return port.dims if len(port.dims) == len(port.axes) else (None,) * len(port.axes)


def _as_next_cache(port: Output, cache: Input, signature: Signature) -> Output:
    # Exporters often name the axis of its tokens after an input that is shorter or longer.
    pairs = zip(cache.axes, _dims_of(port), strict=True)
    dims = tuple(None if axis == "past" and isinstance(d, str) else d for axis, d in pairs)
    if cache.is_ring:
        dims = (dims[0], *[None] * (len(dims) - 1))
    if signature.capacity or cache.token_axis is None:
        return replace(port, dims=dims, side=cache.side, layout="state")
    return replace(port, dims=dims, side=cache.side, layout="tokens", axes=cache.axes)


class _AxisFinder:
    def __init__(self, signature: Signature, port: Output, shape: Shape, widths: set[int]) -> None:
        self.signature, self.port, self.shape, self.widths = signature, port, shape, widths
        self.dims = _dims_of(port)
        self.axes: list[Axis | int] = list(shape)

    def output(self) -> Output:
        batches = self._fitting("batch", self.signature.sizes["batch"])
        declared = [self.dims[index] for index in batches[:2]]
        if len(declared) == 2 and isinstance(declared[0], str) and declared[0] == declared[1]:
            # Each row against each other row.
            return replace(self.port, layout="pooled" if len(self.shape) == 2 else "unaligned")
        if batches:
            self.axes[self._likeliest_batch(batches)] = "batch"
        elif self.signature.has_axis("batch"):
            return replace(self.port, layout="unaligned")
        return self._with_tokens() or self._without_tokens()

    def _fitting(self, axis: NamedAxis, size: int) -> list[int]:
        """The unclaimed axes of this size that can follow `axis`, those named as it is first."""
        inputs = self.signature.inputs
        declared = {p.dims[i] for p in inputs if (i := p.index_of(axis)) is not None}
        if not declared:
            return []
        found = [index for index, own in enumerate(self.axes) if own == size]
        if self.signature.varies(axis):
            found = [index for index in found if self.dims[index] != size]
        return sorted(found, key=lambda index: self.dims[index] not in declared)

    def _likeliest_batch(self, fitting: list[int]) -> int:
        contents = self.signature.having("ids", "features")
        tokens_come_first = any(port.index_of("batch") == 1 for port in contents)
        return 1 if tokens_come_first and 1 in fitting and len(self.shape) > 2 else fitting[0]

    def _with_tokens(self) -> Output | None:
        sizes, last = self.signature.sizes, len(self.shape) - 1
        options: list[tuple[Side, NamedAxis, int]] = [
            ("main", "query", sizes["query"]),
            ("main", "query", sizes["query"] + sizes["past"]),
            ("memory", "memory", sizes["memory"]),
        ]
        if names.MEMORY_OUTPUT.found_in(self.port.name):
            options.reverse()
        for side, axis, size in options:
            found = self._fitting(axis, size)
            if not self.signature.varies(axis) and size in self.widths:
                found = [index for index in found if index != last]  # It may as well be features.
            if found:
                self.axes[last - 1 if last - 1 in found else found[0]] = axis
                return replace(self.port, layout="tokens", side=side, axes=tuple(self.axes))
        return None

    def _without_tokens(self) -> Output:
        port = replace(self.port, axes=tuple(self.axes))
        inner = [index for index, axis in enumerate(self.axes[:-1]) if axis not in ("batch", 1)]
        if self.signature.varies("query"):
            inner = [index for index in inner if not isinstance(self.dims[index], int)]
        if inner:
            return replace(port, layout="unaligned")
        if len(self.shape) == 2 and isinstance(self.dims[1], str):
            # An export that gives every output the same axes calls the features a sequence.
            port = replace(port, dims=(self.dims[0], None))
        return replace(port, layout="pooled")
