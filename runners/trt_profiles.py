"""Optimization profiles: the ranges of shapes that one TensorRT engine serves."""

from collections.abc import Mapping, Sequence

Shape = tuple[int, ...]
Profile = tuple[tuple[str, Shape, Shape], ...]
"""For each input, its smallest and largest shape."""

# Attention fuses only where these are known at build time, so each value gets its own engine.
_PINNED_AXES = {"heads", "kv_heads", "head_size", "value_size", "half_size", "positions"}
_MASK = "mask_"
"""Starts the name of an axis that is either 1 or that of the scores with the rest of its name."""


def exact_profile(shapes: Mapping[str, Shape]) -> Profile:
    return tuple((name, shape, shape) for name, shape in shapes.items())


def covering_profile(
    axes: Mapping[str, Sequence[str | None]], shapes: Mapping[str, Shape]
) -> Profile:
    """A profile that holds these shapes and many like them, so that cases share engines.

    `axes` names each input's dynamic axes. An axis named "a + b" spans the sum of the two.
    """
    sizes = {
        axis: size
        for name, names in axes.items()
        for axis, size in zip(names, shapes[name], strict=True)
    }

    def span(axis: str | None, size: int) -> tuple[int, int]:
        broadcast = size == 1 and axis and axis.startswith(_MASK)
        if not axis or broadcast or axis.removeprefix(_MASK) in _PINNED_AXES:
            return size, size
        if "+" in axis:
            parts = [part.strip() for part in axis.split("+")]
            if not all(part in sizes for part in parts):
                return size, size
            lows, highs = zip(*(span(part, sizes[part]) for part in parts), strict=True)
            return sum(lows), sum(highs)
        largest = 8 if "batch" in axis else 128
        while largest < size:
            largest *= 4
        return min(size, 1), largest

    profile = []
    for name, names in axes.items():
        spans = [span(axis, size) for axis, size in zip(names, shapes[name], strict=True)]
        profile.append((name, tuple(s[0] for s in spans), tuple(s[1] for s in spans)))
    return tuple(profile)
