"""The sizes to try: first those that suit most models, then those that a failure suggests."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from ..evaluate.failures import NodeFailure
from ..interface.signature import Axis, FreeAxis, Input, Signature, Sizes

_LARGEST: dict[Axis, int] = {"query": 4096, "memory": 4096, "batch": 64, "past": 4096}
_COMMON_LENGTHS = (8, 6, 5, 4, 16, 32, 64, 128)
_IMAGE_SIDES = (256, 384, 32, 64, 28, 16, 8, 48, 96, 128, 192, 299, 336, 448, 512, 518)
_SIGNALS = {2: (16000,), 3: (80, 3000), 4: (3, 224, 224)}
"""By rank, the usual sizes after the batch: a second of audio, its spectrogram, an image."""
_LARGEST_HINT, _LARGEST_PLANE = 2**16, 2**20


def first_sizes(signature: Signature, image: tuple[int, ...] | None) -> Sizes:
    """Odd and unlike each other, so that no two axes can be confused."""
    sizes: Sizes = {"batch": 3, "past": 0, "memory": 1, "query": 11}
    if signature.has_axis("memory"):
        sizes |= {"memory": 11, "query": 7}
    if not signature.has_axis("query"):
        sizes["query"] = 1
    if signature.capacity:
        sizes["query"] = min(sizes["query"], signature.capacity)
    for port in signature.inputs:
        given = signature.given.get(port.name)
        for index, axis in enumerate(port.axes):
            if isinstance(axis, FreeAxis):
                sizes.setdefault(
                    axis, _free(port, index, image) if given is None else given.shape[index]
                )
    sizes |= signature.fixed
    if replace(signature, sizes=sizes).is_heavy:
        sizes["batch"] = signature.fixed.get("batch", 2)
    return sizes


def _free(port: Input, index: int, image: tuple[int, ...] | None) -> int:
    if port.role == "features" and port.token_axis is None:
        usual = image if image and len(port.axes) == 4 else _SIGNALS.get(len(port.axes))
        return usual[index - 1] if usual and index else 16
    return 16 if index == len(port.axes) - 1 else 4


def other_sizes(signature: Signature, sizes: Sizes, failure: NodeFailure) -> Iterator[Sizes]:
    """Changes to try, the likeliest first. A node that fails usually holds the size it wants."""
    hints = list(dict.fromkeys(n for n in failure.sizes_seen if 0 < n <= _LARGEST_HINT))
    yield from of_free_axes(signature, sizes, hints)
    varying = [axis for axis in _LARGEST if signature.varies(axis)]
    if "past" in varying:
        yield {"past": 3}
    for size in (*hints, *_COMMON_LENGTHS):
        yield from ({axis: size} for axis in varying if 1 < size <= _LARGEST[axis])
    lengths = [axis for axis in varying if axis in ("query", "memory")]
    for batch, length in permutations(hints, 2):
        if "batch" in varying and batch <= _LARGEST["batch"] and 1 < length <= _LARGEST["query"]:
            yield {"batch": batch, **dict.fromkeys(lengths, length)}
    # A size of 1 broadcasts, so it gets further than it deserves: it comes last.
    yield from ({axis: size} for size in (2, 1) for axis in varying)
    yield {axis: 1 for axis in varying if axis != "past"}


def of_free_axes(signature: Signature, sizes: Sizes, hints: list[int]) -> Iterator[Sizes]:
    """Axes of one size, as an image's sides, change together."""
    free: list[Axis] = [a for a in sizes if isinstance(a, FreeAxis) and signature.varies(a)]
    for present in dict.fromkeys(sizes[axis] for axis in free):
        alike = [axis for axis in free if sizes[axis] == present]
        is_plane = len(alike) > 1
        for size in (*(_IMAGE_SIDES if is_plane else ()), *hints, *(2 * hint for hint in hints)):
            if not is_plane or size * size <= _LARGEST_PLANE:
                yield dict.fromkeys(alike, size)
