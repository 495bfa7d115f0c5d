"""Gaps, measured against what rounding explains."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from ....spec.dtypes import Array
from .gaps import Gap, LabelGap, ValueGap
from .sensitivity import Bound, Sensitivity

DRAWS = 5
"""One ill-conditioned token can set the noise, and a single draw may miss it by a factor of 100."""
_FAR_OUT = 100
"""A difference of this many bounds is not worth more draws."""
_LABEL_DRAWS = 24
"""A label on the edge flips in about half the draws, so one in millions is missed."""
_VACUOUS = 2
"""A bound of this many times an output's size would let it change its sign."""
_DROWNED = 1.0
"""A loss of the whole norm is what zeros would have. Honest eight bits can lose half."""
_LEAST_LOSS = 1e-3
_ENOUGH_FOR_A_NORM = 64


class Allowance(NamedTuple):
    """For quantization, whose noise is so large that the worst element tells little. The loss over
    a whole output is judged too."""

    margin: float = 2.5
    """Times the loss that noise causes."""
    ceilings: Mapping[str, float] = MappingProxyType({})
    """By output: the most that it may lose, whatever the noise."""


@dataclass(frozen=True)
class Comparison:
    gap: Gap
    ratio: float
    """Past 1, rounding does not explain the gap."""
    text: str
    is_vacuous: bool = False
    """Whether the bound is too wide to judge anything."""

    @property
    def exceeds(self) -> bool:
        return self.ratio > 1


def worst(comparisons: Iterable[Comparison]) -> Comparison | None:
    return max(comparisons, key=lambda comparison: comparison.ratio, default=None)


class Tolerance:
    """That of one model, or of two where they are compared with each other."""

    def __init__(self, *sources: Sensitivity, allowance: Allowance | None = None) -> None:
        self._sources, self.allowance = sources, allowance

    def compare(self, gaps: Sequence[Gap]) -> list[Comparison]:
        """The noise is drawn again before it is said not to explain a gap."""
        values = [gap for gap in gaps if isinstance(gap, ValueGap)]
        found = [self._of_values(gap) for gap in values]
        while any(each.exceeds for each in found) and self._drew_again(values):
            found = [self._of_values(gap) for gap in values]
        return found + [self._of_labels(gap) for gap in gaps if isinstance(gap, LabelGap)]

    def is_exceeded(self, gaps: Sequence[Gap]) -> bool:
        return any(each.exceeds for each in self.compare(gaps))

    def overall_ratio(self, gaps: Sequence[Gap]) -> float:
        """By the bounds of whole outputs, with no further draw."""
        moved = [gap for gap in gaps if isinstance(gap, ValueGap) and gap.size]
        return max((gap.size / self._bound(gap.output).overall for gap in moved), default=0)

    def drowned(self, gaps: Sequence[Gap]) -> str | None:
        """What noise alone does to these outputs, if it leaves nothing of any to judge."""
        bounds = {gap.output: self._bound(gap.output) for gap in gaps if isinstance(gap, ValueGap)}
        if not bounds or not all(bound.loss > _DROWNED for bound in bounds.values()):
            return None
        name = next(iter(bounds))
        return f"rounding alone changes {name} by {bounds[name].loss:.0%} of its norm"

    def element_bounds(self, output: str, shape: tuple[int, ...]) -> Array:
        """The most that each element may be off by."""
        bound = self._bound(output)
        allowed = np.full(shape, bound.overall)
        for axis, limits in enumerate(bound.by_slice):
            along_axis = np.moveaxis(allowed, axis, -1)
            np.minimum(along_axis, limits, out=along_axis)
        return allowed

    def _bound(self, output: str) -> Bound:
        return reduce(add, (source.bound(output) for source in self._sources))

    def _drew_again(self, gaps: Sequence[Gap]) -> bool:
        unfinished = [source for source in self._sources if source.draws < DRAWS]
        if not unfinished or self.overall_ratio(gaps) >= _FAR_OUT:
            return False
        for source in unfinished:
            source.draw()
        return True

    def _of_values(self, gap: ValueGap) -> Comparison:
        if not gap.size:
            return Comparison(gap, 0.0, f"{gap.output} is the same to the last bit")
        bound = self._bound(gap.output)
        place, size, allowed = list(map(str, gap.index)), gap.size, bound.overall
        if size <= allowed:
            for axis, (sizes, limits) in enumerate(zip(gap.profiles, bound.by_slice, strict=True)):
                if sizes.shape != limits.shape:  # As where two samples share a batch.
                    continue
                at = int(np.argmax(sizes / limits))
                if sizes[at] / limits[at] > size / allowed:
                    place = [str(at) if other == axis else ":" for other in range(len(place))]
                    size, allowed = float(sizes[at]), float(limits[at])
        text = (
            f"{gap.output}[{', '.join(place)}] is off by {size:.3g};"
            f" rounding explains up to {allowed:.2g}"
        )
        if self.allowance is None or gap.compared < _ENOUGH_FOR_A_NORM:
            is_vacuous = bound.overall > _VACUOUS * bound.magnitude
            return Comparison(gap, size / allowed, text, is_vacuous)
        allowed_loss = min(
            max(self.allowance.margin * bound.loss, _LEAST_LOSS),
            self.allowance.ceilings.get(gap.output, math.inf),
        )
        if size <= allowed and gap.loss / allowed_loss > size / allowed:
            text = (
                f"{gap.output} is off by {gap.loss:.0%} of its norm;"
                f" quantization excuses {allowed_loss:.0%}"
            )
            return Comparison(gap, gap.loss / allowed_loss, text)
        return Comparison(gap, size / allowed, text)

    def _of_labels(self, gap: LabelGap) -> Comparison:
        """A label may differ only where it is so close to a tie that rounding flips it."""
        count, unexplained = int(gap.differs.sum()), gap.differs
        too_many_for_ties = count > 1 and 2 * count > gap.compared
        for draw in range(0 if too_many_for_ties else _LABEL_DRAWS):
            if not unexplained.any():
                break
            for source in self._sources:
                flipped = source.flipped_labels(gap.output, draw)
                if flipped is not None and flipped.shape == unexplained.shape:
                    unexplained = unexplained & ~flipped
        if not unexplained.any():
            ties = f", but for {count} near a tie" if count else ""
            return Comparison(gap, 0.0, f"{gap.output} has the same labels{ties}")
        index = [int(at) for at in np.argwhere(unexplained)[0]]
        text = f"{gap.output}{index} has another label; {count} of {gap.compared} differ"
        return Comparison(gap, math.inf, text)
