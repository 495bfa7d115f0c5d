"""Sizes at which a graph runs, and where the batch and the tokens lie in its outputs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np
import onnx_ir as ir

from ...spec.dtypes import Tensors
from ..errors import UsageError
from .graph import REARRANGING, shortest_path, weights
from .ports import Port, Side, Signature
from .samples import feed, unpadded
from .sites import factors
from .stepper import NodeFailed, Stepper

_ATTEMPTS = 300
_LARGEST = {"batch": 64, "query": 4096, "memory": 4096, "past": 4096}
_IMAGE_SIDES = (256, 384, 32, 64, 28, 16, 8, 48, 96, 128, 192, 299, 336, 448, 512, 518)


def first_sizes(signature: Signature) -> dict[str, int]:
    """Odd and unlike each other, so that no two axes can be confused."""
    labels = {axis for port in signature.inputs for axis in port.axes}
    crossed = "memory" in labels
    sizes = {"batch": 3, "past": 0, "memory": 11 if crossed else 1}
    sizes["query"] = 1 if "query" not in labels else 7 if crossed else 11
    if capacity := signature.fixed.get("capacity"):
        sizes["query"] = min(sizes["query"], capacity)
    for port in signature.inputs:
        for index, axis in enumerate(port.axes):
            if isinstance(axis, str) and axis.startswith("["):
                given = signature.given.get(port.name)
                sizes.setdefault(axis, _guess(port, index) if given is None else given.shape[index])
    sizes |= signature.fixed
    if replace(signature, sizes=sizes).heavy:
        sizes["batch"] = signature.fixed.get("batch", 2)
    return sizes


def _guess(port: Port, index: int) -> int:
    if port.role == "features" and port.token_axis is None:
        usual = {2: (0, 16000), 3: (0, 80, 3000), 4: (0, 3, 224, 224)}.get(len(port.axes))
        return usual[index] if usual and index else 16
    return 16 if index == len(port.axes) - 1 else 4


def settle(signature: Signature, stepper: Stepper) -> Signature:
    """The signature at sizes that the graph takes, found by following its failures."""
    sizes = signature.sizes
    outcome, attempts = _attempt(signature, stepper, sizes), 0
    first = outcome
    while isinstance(outcome, NodeFailed):
        for change in _alternatives(signature, sizes, outcome):
            if (attempts := attempts + 1) < _ATTEMPTS and sizes | change != sizes:
                tried = _attempt(signature, stepper, sizes | change)
                if not isinstance(tried, NodeFailed) or tried.done > outcome.done:
                    sizes, outcome = sizes | change, tried
                    break
        else:
            raise UsageError(
                f"no inputs were found that this graph runs on: {first}."
                " Supply some with --inputs, or correct a role with --role"
            )
    # A single query says little unless there is a cache behind it.
    if sizes["query"] == 1 and not sizes["past"] and signature.varies("past"):
        longer = sizes | {"past": min(6, sizes.get("capacity", 7) - 1)}
        if not isinstance(tried := _attempt(signature, stepper, longer), NodeFailed):
            sizes, outcome = longer, tried
    signature = replace(signature, sizes=sizes)
    widths = {tensor.shape.numpy()[-1] for tensor in weights(stepper.model) if tensor.size > 8}
    outputs = tuple(
        replace(port, role="pooled", axes=outcome[port.name].shape)
        if _is_pairwise(value, outcome[port.name].shape, sizes["batch"])
        else _layout(signature, port, outcome[port.name].shape, widths)
        for port, value in zip(signature.outputs, stepper.model.graph.outputs, strict=True)
    )
    growing = _growing(signature, stepper, outputs, outcome)
    outputs = tuple(replace(p, role="unaligned") if p.name in growing else p for p in outputs)
    if any(port.dtype.kind not in "iub" for port in outputs):
        # An index, such as an argmax, jumps on a rounding error.
        outputs = tuple(_unjudged(p) if p.dtype.kind in "iub" else p for p in outputs)
    return replace(signature, outputs=outputs)


def _is_pairwise(value: ir.Value, shape: tuple[int, ...], batch: int) -> bool:
    """Whether an output scores each item against each other, as CLIP's logits do."""
    node = value.producer()
    if node is None or shape != (batch, batch) or batch == 1:
        return False
    through = REARRANGING | {"Mul", "Div", "Add", "Softmax", "Sigmoid"}
    product = node.op_type in through and shortest_path(
        node, ir.Node.predecessors, through, factors
    )
    return bool(
        factors(node) or (product and all(_rank(v) in (2, None) for v in product[-1].outputs))
    )


def _rank(value: ir.Value) -> int | None:
    return None if value.shape is None else len(value.shape)


def _growing(
    signature: Signature, stepper: Stepper, outputs: tuple[Port, ...], usual: Tensors
) -> list[str]:
    """The outputs that look pooled, but whose last axis follows the length of the input."""
    names = [
        port.name
        for port in outputs
        if port.role == "pooled" and len(port.dims) > 1 and not isinstance(port.dims[-1], int)
    ]
    if not names or not signature.varies("query"):
        return []
    longer = _attempt(signature, stepper, signature.sizes | {"query": 2 * signature.sizes["query"]})
    return [n for n in names if isinstance(longer, dict) and longer[n].shape != usual[n].shape]


def _attempt(signature: Signature, stepper: Stepper, sizes: dict[str, int]) -> Tensors | NodeFailed:
    sized = replace(signature, sizes=sizes)
    try:
        return stepper.run(feed(sized, unpadded(sized)))
    except NodeFailed as failure:
        return failure


def _alternatives(
    signature: Signature, sizes: dict[str, int], failure: NodeFailed
) -> Iterator[dict[str, int]]:
    """Other sizes to try. A node that fails usually holds the size that it wants."""
    arrays = [array for array in failure.step.inputs if isinstance(array, np.ndarray)]
    stated = [n for a in arrays if a.dtype.kind == "i" and a.size <= 8 for n in a.ravel().tolist()]
    seen = [*stated, *(n for array in arrays for n in array.shape)]
    numbers = list(dict.fromkeys(n for n in seen if 0 < n <= 2**16))
    varying = [axis for axis in ("query", "memory", "batch", "past") if signature.varies(axis)]
    free = [axis for axis in sizes if axis.startswith("[") and signature.varies(axis)]
    for size in dict.fromkeys(sizes[axis] for axis in free):
        alike = [axis for axis in free if sizes[axis] == size]
        for n in (*(_IMAGE_SIDES if len(alike) > 1 else ()), *numbers, *(2 * n for n in numbers)):
            if n ** min(len(alike), 2) <= 2**20:
                yield dict.fromkeys(alike, n)
    if "past" in varying:
        yield {"past": 3}
    singles = [(axis, n) for n in (*numbers, 8, 6, 5, 4, 16, 32, 64, 128) for axis in varying]
    # A size of 1 broadcasts, so it gets further than it deserves: it comes last.
    yield from ({axis: n} for axis, n in singles if 1 < n <= _LARGEST[axis])
    for a, b in permutations(numbers, 2):
        if "batch" in varying and a <= _LARGEST["batch"] and 1 < b <= _LARGEST["query"]:
            yield {"batch": a} | {axis: b for axis in varying if axis in ("query", "memory")}
    yield from ({axis: n} for n in (2, 1) for axis in varying)
    yield {axis: 1 for axis in varying if axis != "past"}


def _layout(signature: Signature, port: Port, shape: tuple[int, ...], widths: set[int]) -> Port:
    sizes = signature.sizes
    dims = port.dims if len(port.dims) == len(shape) else (None,) * len(shape)
    axes: list[int | str] = list(shape)
    for cache in signature.having("cache"):
        if cache.present == port.name and len(cache.axes) == len(shape):
            # Exporters often name this axis after an input that is shorter or longer.
            loose = [
                None if a == "past" and isinstance(d, str) else d
                for a, d in zip(cache.axes, dims, strict=True)
            ]
            port = replace(port, side=cache.side, axes=cache.axes, dims=tuple(loose))
            in_place = "capacity" in sizes or cache.token_axis is None
            return _unjudged(port) if in_place else replace(port, role="tokens")

    def fitting(label: str, size: int) -> list[int]:
        """The axes of this size that can follow the label, those named as it is first."""
        names = {p.dims[i] for p in signature.inputs if (i := p.axis(label)) is not None}
        pinned = [isinstance(d, int) and d == n for d, n in zip(dims, shape, strict=True)]
        found = [i for i, n in enumerate(axes) if n == size and names]
        found = [i for i in found if not (pinned[i] and signature.varies(label))]
        return sorted(found, key=lambda i: dims[i] not in names)

    batch = fitting("batch", sizes["batch"])
    if len(batch) > 1 and isinstance(dims[batch[0]], str) and dims[batch[0]] == dims[batch[1]]:
        # Each row against each other row.
        return replace(port, role="pooled" if len(shape) == 2 else "unaligned", axes=shape)
    if batch:
        content = signature.having("ids", "features")
        second = 1 in batch and len(shape) > 2 and any(p.axis("batch") == 1 for p in content)
        axes[1 if second else batch[0]] = "batch"
    elif any("batch" in p.axes for p in signature.inputs):
        return replace(port, role="unaligned", axes=shape)

    options: list[tuple[Side, str, int]] = [
        ("main", "query", sizes["query"]),
        ("main", "query", sizes["query"] + sizes["past"]),
        ("memory", "memory", sizes["memory"]),
    ]
    for side, label, size in options[:: -1 if re.search("encoder|memory", port.name) else 1]:
        # With a fixed length, a last axis of that size may as well hold features.
        doubtful = not signature.varies(label) and size in widths
        if found := [i for i in fitting(label, size) if not (doubtful and i == len(shape) - 1)]:
            axes[len(shape) - 2 if len(shape) - 2 in found else found[0]] = label
            return replace(port, role="tokens", side=side, axes=tuple(axes))
    inner = [i for i in range(len(shape) - 1) if axes[i] not in ("batch", 1)]
    if signature.varies("query"):
        inner = [i for i in inner if not isinstance(dims[i], int)]
    if not inner and len(shape) == 2 and isinstance(dims[1], str):
        port = replace(port, dims=(dims[0], None))  # As when every output is given the same axes.
    return replace(port, role="unaligned" if inner else "pooled", axes=tuple(axes))


def _unjudged(port: Port) -> Port:
    return replace(port, role="", axes=(0,) * len(port.axes))
