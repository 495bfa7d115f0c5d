"""How far rounding moves each part of a model's outputs on one sample."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ....spec.dtypes import FLOAT32_UNIT, Array, Tensors
from ..interface.signature import Signature
from ..scenarios.samples import Sample
from .gaps import Gap, LabelGap, ValueGap
from .observation import agreement_gaps
from .values import Profiles, output_sizes, profiles

_SLICE_MARGIN = 4
"""A slice holds few elements, so its largest noise is less well known than the whole output's."""
_QUIET_SHARE = 0.1
"""No slice counts as quieter than this share of the slices: it may be quiet by chance."""


@dataclass(frozen=True)
class Bound:
    """The most that an output may be off by."""

    overall: float
    by_slice: Profiles
    """No more than `overall`, so that a loud channel, token or row excuses no other."""
    magnitude: float
    """Of the output itself."""
    loss: float
    """What the noise itself costs the output, as `Gap.loss` has it."""

    def __add__(self, other: "Bound") -> "Bound":
        pairs = zip(self.by_slice, other.by_slice, strict=False)
        by_slice = tuple(a + b if a.shape == b.shape else a + other.overall for a, b in pairs)
        magnitude = min(self.magnitude, other.magnitude)
        return Bound(self.overall + other.overall, by_slice, magnitude, self.loss + other.loss)


@dataclass(frozen=True)
class _Extent:
    """The largest of some sizes, in a whole output and in each of its slices."""

    overall: float
    by_slice: Profiles

    def covering(self, gap: ValueGap) -> "_Extent":
        if not 0 < gap.size < np.inf:
            return self
        by_slice = tuple(map(np.maximum, self.by_slice, gap.profiles))
        return _Extent(max(self.overall, gap.size), by_slice)


class Sensitivity:
    """It is measured by evaluating the model under noise, as often as it is asked to."""

    def __init__(
        self,
        signature: Signature,
        sample: Sample,
        exact: Callable[[], Tensors],
        disturbed: Callable[[int, float], Tensors],
        safety: float,
    ) -> None:
        """`disturbed` takes the number of a draw, and the gain of its noise."""
        self._signature, self._sample, self._safety = signature, sample, safety
        self._exact, self._disturbed = exact, disturbed
        self.draws = 0
        self._magnitudes: dict[str, _Extent] = {}
        self._changes: dict[str, _Extent] = {}
        self._losses: dict[str, float] = defaultdict(float)
        self._flips: list[dict[str, Array]] = []

    def draw(self) -> None:
        if not self.draws:
            self._start()
        for gap in self._moved_by(self.draws, gain=1):
            if isinstance(gap, ValueGap):
                self._changes[gap.output] = self._changes[gap.output].covering(gap)
                self._losses[gap.output] = max(self._losses[gap.output], gap.loss)
        self.draws += 1

    def draw_first(self) -> None:
        if not self.draws:
            self.draw()

    def bound(self, output: str) -> Bound:
        self.draw_first()
        change, magnitude = self._changes[output], self._magnitudes[output]
        overall = max(change.overall, FLOAT32_UNIT * magnitude.overall)
        by_slice = []
        for changes, sizes in zip(change.by_slice, magnitude.by_slice, strict=True):
            quiet = np.quantile(changes[changes > 0], _QUIET_SHARE) if changes.any() else 0
            # A small value may be what is left of larger ones, and have their rounding error.
            floor = FLOAT32_UNIT * np.maximum(sizes, min(magnitude.overall, 1), dtype=float)
            level = np.maximum(_SLICE_MARGIN * np.maximum(changes, quiet), floor)
            by_slice.append(self._safety * np.minimum(level, overall))
        return Bound(
            self._safety * overall, tuple(by_slice), magnitude.overall, self._losses[output]
        )

    def flipped_labels(self, output: str, draw: int) -> Array | None:
        """The labels that change in one draw of noise that is as large as a bound allows."""
        while len(self._flips) <= draw:
            moved = self._moved_by(len(self._flips), gain=self._safety)
            self._flips.append({g.output: g.differs for g in moved if isinstance(g, LabelGap)})
        return self._flips[draw].get(output)

    def _start(self) -> None:
        exact = self._exact()
        for port in self._signature.outputs:
            sizes = output_sizes(port, exact[port.name].astype(np.float32, copy=False))
            by_slice = profiles(sizes)
            self._magnitudes[port.name] = _Extent(float(sizes.max(initial=0)), by_slice)
            self._changes[port.name] = _Extent(0, tuple(map(np.zeros_like, by_slice)))

    def _moved_by(self, draw: int, gain: float) -> list[Gap]:
        exact, noisy = self._exact(), self._disturbed(draw, gain)
        return agreement_gaps(self._signature, self._sample, exact, noisy)
