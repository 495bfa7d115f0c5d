"""The angles by which each site's queries are turned, however the graph spells its rotation.

In a sequence of one repeated token, the queries differ by nothing but that rotation.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from ....reference.forward import pairs
from ....spec.dtypes import Array
from ..evaluate.failures import NodeFailed
from ..evaluate.passages import each_passage
from ..evaluate.stepper import Stepper
from ..findings import causes
from ..findings.finding import Finding
from ..graph.site import Site
from ..interface.claims import LayerClaims
from ..interface.rotary import Rotary
from ..interface.signature import Signature
from ..scenarios import far
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample

_NEAR = 13
"""Tokens, and no size that a head or their number would have."""
_FAR = (250, 2000)
"""Scaling may touch only the slow pairs, which need this many positions to show."""
_PURE_ROTATION = 1e-4
"""The share of the queries' energy that a rotation may leave unexplained."""
_ANGLE_ERROR, _FREQUENCY_ERROR = 0.03, 0.01
"""In radians, and relative: tables and frequencies may be stored in a half type."""


def wrong_rotations(
    stepper: Stepper, signature: Signature, layers: Mapping[Site, LayerClaims]
) -> Iterator[Finding]:
    claimed = {site: layer.rotary for site, layer in layers.items() if layer.rotary}
    near = far.in_one_step(signature, _NEAR) or far.one_row(signature, {})
    if not claimed or near.past:
        return
    start = _queries(stepper, signature, near, len(layers))
    switches = {
        n
        for rotary in claimed.values()
        if rotary.switch
        for n in (rotary.switch, rotary.switch + 1)
    }
    lengths = [n for n in sorted({*_FAR, *switches}) if _NEAR < n <= signature.lengths.reachable]
    samples = [near, *filter(None, (far.at_position(signature, n, _NEAR) for n in lengths))]
    for sample in samples:
        length = sample.first_position + sample.sizes["keys"]
        # After a cache, only the first layer still has the same queries to turn.
        found = start if sample is near else _queries(stepper, signature, sample, 1)
        for site in (site for site in found if site in claimed and site in start):
            if detail := _wrong_angle(claimed[site], start[site][0], found[site][-1], length):
                yield Finding(causes.CONFIG_ROTARY, stepper.network.name(site), detail)


def _queries(
    stepper: Stepper, signature: Signature, sample: Sample, most: int
) -> dict[Site, Array]:
    """At the first so many sites, as tokens by heads by features."""
    found: dict[Site, Array] = {}
    tensors, count = feed(signature, replace(sample, is_uniform=True)), sample.sizes["query"]
    try:
        for index, passage in enumerate(each_passage(stepper, tensors, by_head=True), 1):
            query = passage.query
            if axes := [axis for axis, size in enumerate(query.shape[:-1]) if size == count]:
                by_token = np.moveaxis(query, axes[-1], 0)
                found[passage.site] = by_token.reshape(count, -1, query.shape[-1]).astype(float)
            if index == most:
                break
    except NodeFailed:
        pass  # The trial at that length reports it.
    return found


def _wrong_angle(rotary: Rotary, first: Array, last: Array, length: int) -> str | None:
    """`first` and `last` are one query at position 0 and at the end of this length."""
    size = first.shape[-1]
    frequencies = rotary.frequencies(size, length)
    if frequencies is None or first.shape != last.shape or len(first) < 2:
        return None
    angles = _angles(first, last, rotary.turned_features(size))
    if angles is None or angles.shape != frequencies.shape:
        return None  # Some models leave the queries of some layers as they are.
    expected = frequencies * (length - 1)
    allowed = _ANGLE_ERROR + _FREQUENCY_ERROR * expected
    # Either direction is the same rotation, with the members of each pair exchanged.
    excesses = [np.abs(_wrapped(sign * angles - expected)) - allowed for sign in (1, -1)]
    excess = min(excesses, key=lambda each: each.max())
    if excess.max() <= 0:
        return None
    pair = int(excess.argmax())
    return (
        f"at position {length - 1}, pair {pair} is turned by {angles[pair]:.2f}, and {rotary.kind}"
        f" rotation with base {rotary.base:g} gives {_wrapped(expected)[pair]:.2f}"
    )


def _angles(first: Array, last: Array, width: int) -> Array | None:
    """For each pair of features. None if no usual pairing makes the change a rotation."""
    size = first.shape[-1]
    if width % 2 or not 0 < width <= size:
        return None
    for layout, start in product(("half", "interleaved"), (0, size - width)):
        real, imaginary = pairs(layout, width)
        before, after = (
            x[:, start : start + width][:, real] + 1j * x[:, start : start + width][:, imaginary]
            for x in (first, last)
        )
        with np.errstate(all="ignore"):
            turn = (after * before.conj()).sum(axis=0) / (np.abs(before) ** 2).sum(axis=0)
            unexplained = (np.abs(after - turn * before) ** 2).sum() / (np.abs(after) ** 2).sum()
        has_turned = np.abs(np.angle(turn)).max() >= _ANGLE_ERROR
        if unexplained < _PURE_ROTATION and has_turned:
            return np.asarray(np.angle(turn))
    return None


def _wrapped(angles: Array) -> Array:
    return np.asarray((angles + np.pi) % (2 * np.pi) - np.pi)
