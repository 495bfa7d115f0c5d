"""The first attention layer that differs from the original's, and how it does."""

from dataclasses import replace

import numpy as np

from ....spec.dtypes import Array
from ..evaluate.layers import Layer, kept_rows
from ..scenarios.samples import Sample

_LEAST_NOISE = 1e-6
"""Of the largest value."""
_FITS = 0.02
"""The share of a difference that a cause may leave unexplained."""
_LEAST_WEIGHT = 1e-20

Views = tuple[list[Layer], list[Layer]]
"""Of one model: evaluated exactly, and with its noise."""


def first_difference(
    sample: Sample, ours: Views, theirs: Views, safety: float
) -> tuple[int, str] | None:
    """The layer's index, and words that follow "layer 0"."""
    for index, views in enumerate(zip(*ours, *theirs, strict=False)):
        layers = [_on_real_tokens(layer, sample) for layer in views]
        here, _, there, _ = layers

        def differ(arrays: list[Array | None]) -> bool:
            here, noisy_here, there, noisy_there = arrays
            noise = max(_distance(here, noisy_here), _distance(there, noisy_there), _LEAST_NOISE)
            return _distance(here, there) > safety * noise

        if differ([layer.weights for layer in layers]):
            queries_differ = differ([_unit(layer.query) for layer in layers])
            return index, _how_weights_differ(here, there, queries_differ)
        if not sample.has_padding and differ([layer.output for layer in layers]):
            return index, "gives another output"
    return None


def _on_real_tokens(layer: Layer, sample: Sample) -> Layer:
    """Zeros at padded queries, where the sides may rightly differ."""
    sides = [real[:, -layer.query_count :] for real in sample.real.values()]
    real = next((side for side in sides if side.shape[1] == layer.query_count), None)
    if real is None or layer.weights is None or len(layer.weights) % len(real):
        return layer
    by_head = np.repeat(real[:, kept_rows(layer.query_count)], len(layer.weights) // len(real), 0)
    fits = layer.query is not None and layer.query.shape[:2] == by_head.shape
    return replace(
        layer,
        weights=np.where(by_head[..., None], layer.weights, 0),
        query=layer.query * by_head[..., None] if fits and layer.query is not None else None,
    )


def _on_shared_keys(one: Array, other: Array) -> tuple[Array, Array]:
    """A static cache has further slots."""
    keys = min(one.shape[-1], other.shape[-1])
    return one[..., :keys], other[..., :keys]


def _distance(one: Array | None, other: Array | None) -> float:
    """Relative to the largest value. 0 if the two cannot be compared."""
    if one is None or other is None:
        return 0
    if one.ndim > 1:
        one, other = _on_shared_keys(one, other)
    if one.shape != other.shape:
        return 0
    return float(np.abs(one - other).max() / max(np.abs(other).max(), _LEAST_WEIGHT))


def _unit(query: Array | None) -> Array | None:
    """Either side may have the scale in its queries."""
    return None if query is None else query / max(float(np.linalg.norm(query)), _LEAST_WEIGHT)


def _how_weights_differ(here: Layer, there: Layer, queries_differ: bool) -> str:
    assert here.weights is not None
    assert there.weights is not None
    ours, theirs = _on_shared_keys(here.weights, there.weights)
    if of_mask := _mask_difference(ours, theirs):
        return of_mask
    if here.has_softcap != there.has_softcap:
        return "has a softcap, and the original none" if here.has_softcap else "has no softcap"
    sums = [weights.sum(axis=-1).sum() for weights in (ours, theirs)]
    if abs(sums[0] - sums[1]) > _FITS * np.abs(ours - theirs).sum() + 1e-4 * sums[1]:
        return "has no sinks, or other ones" if sums[0] > sums[1] else "loses weight, as to a sink"
    if queries_differ:
        return _query_difference(_unit(here.query), _unit(there.query))
    if factor := _score_factor(ours, theirs):
        return f"scales its scores by {factor:.3g} times the original's scale"
    return "gives its keys other weights"


def _mask_difference(ours: Array, theirs: Array) -> str | None:
    here, there = (np.asarray((weights > 0).any(axis=0)) for weights in (ours, theirs))
    keys, first, last = here.shape[1], 0, -1
    if here[first].all() != there[first].all() and np.array_equal(here[last], there[last]):
        return "is not causal" if here[first].all() else "is causal, and the original is not"
    if (seen := here[last].sum()) != (owed := there[last].sum()) and there[last, -owed:].all():
        if seen == keys:
            return f"has no window, where the original sees {owed} keys"
        if here[last, -seen:].all():
            return f"has a window of {seen} keys, where the original sees {owed}"
    # A weight that has merely underflowed on one side is tiny on the other.
    if ours[theirs == 0].max(initial=0) > _LEAST_NOISE:
        return "attends to keys that the original hides"
    if theirs[ours == 0].max(initial=0) > _LEAST_NOISE:
        return "hides keys that the original attends to"
    return None


def _query_difference(ours: Array | None, theirs: Array | None) -> str:
    assert ours is not None
    assert theirs is not None
    lengths = [np.linalg.norm(query, axis=-1) for query in (ours, theirs)]
    if np.linalg.norm(lengths[0] - lengths[1]) < _FITS * np.linalg.norm(ours - theirs):
        return "turns its queries by other rotary angles"
    return "gets other queries, so the fault lies before it"


def _score_factor(ours: Array, theirs: Array) -> float | None:
    """The logarithms of a row's weights are its scores, less a constant."""
    usable = (ours > _LEAST_WEIGHT) & (theirs > _LEAST_WEIGHT)
    scores = []
    for weights in (ours, theirs):
        logs = np.log(np.where(usable, weights, 1).astype(float))
        means = logs.sum(-1, keepdims=True) / np.maximum(usable.sum(-1, keepdims=True), 1)
        scores.append((logs - means)[usable])
    here, there = scores
    if not there.any():
        return None
    factor = float(here @ there / (there @ there))
    fits = np.linalg.norm(here - factor * there) < _FITS * np.linalg.norm(here - there)
    return factor if fits else None
