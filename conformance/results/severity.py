"""When a failure is worse than one that was seen before. Baselines and `--compare` both ask."""

import math
import re
from dataclasses import dataclass, replace

from .result import Damage, Result

_RATIO_GROWTH = 4
"""An unexplained error may grow this much, as on another machine, before it counts as new."""
_ERROR_GROWTH = 2
"""Limits are rounded up to a power of two, so an error may grow two to four times."""
_SPREAD = 1.25
"""Rounded up to a power of √2, this stays under 2: a fault that reaches twice as far is new."""
_FAINT_RATIO, _FAINT_SPREAD = 4, 4
"""So near the bound, which elements pass it is a matter of chance, and their number varies."""
_TOLD_APART_BY_MESSAGE = {
    "refused",
    "export-failed",
    "exception",
    "crash",
    "load-crash",
    "wrong-dtype",
}


@dataclass(frozen=True)
class Limits:
    """The most that a failure may show. None is no limit."""

    max_ratio: float | None = None
    max_error: float | None = None
    max_wrong: float | None = None
    max_not_finite: float | None = None

    def excess(self, result: Result) -> str | None:
        """The way in which the result is past these limits, if it is."""
        damage = result.damage or Damage(0, 0, 0)
        measures = (
            (damage.not_finite, self.max_not_finite, "the share of NaN or infinity"),
            (damage.error, self.max_error, "the error"),
            (result.ratio or 0, self.max_ratio, "the error over its bound"),
            (damage.wrong, self.max_wrong, "the share of wrong elements"),
        )
        for found, limit, what in measures:
            if limit is not None and found > limit:
                return f"{what} is {found:.3g}, above {limit:.3g}"
        return None


def limits_for(seen: Result) -> Limits:
    """Limits that hold this failure, with room for another machine's rounding and no more.

    They lie on a coarse grid, so that failures of about one size can share a baseline's entry.
    """
    if seen.damage is None:  # There were no outputs, or the results file is from 0.1.0.
        return Limits() if seen.ratio is None else Limits(_most_ratio(seen), max_not_finite=0)
    faint = seen.ratio is not None and seen.ratio < _FAINT_RATIO
    spread = _FAINT_SPREAD if faint else _SPREAD
    unexplained = seen.cause == "wrong-values"
    return Limits(
        max_ratio=_most_ratio(seen) if unexplained else None,
        max_error=_up(_ERROR_GROWTH * seen.damage.error, steps=1),
        max_wrong=min(1.0, _up(spread * seen.damage.wrong, steps=2)),
        max_not_finite=min(1.0, _up(_SPREAD * seen.damage.not_finite, steps=2)),
    )


def growth(before: Result, now: Result) -> str | None:
    """The way in which a failure has got worse, if it has."""
    limits = limits_for(before)
    if before.ratio is not None:
        limits = replace(limits, max_ratio=_most_ratio(before))
    return limits.excess(now)


def _most_ratio(seen: Result) -> float:
    return max(1.0, _up(_RATIO_GROWTH * (seen.ratio or 0), steps=2))


def _up(value: float, steps: int) -> float:
    """Rounded up to a grid with this many steps to each doubling, and to three digits."""
    if value == 0:
        return 0.0
    return float(f"{2 ** (math.ceil(steps * math.log2(value)) / steps):.3g}")


def gist(message: str) -> str:
    """A message without the numbers that vary from case to case. Those in type names stay."""
    return re.sub(r"(?<!float)(?<!\d)\d+", "N", " ".join(message.split()))


def telling_words(result: Result) -> str:
    """What tells this failure from others of its cause, for the causes that say too little."""
    if result.cause not in _TOLD_APART_BY_MESSAGE:
        return ""
    line = (result.detail or "").partition("\n")[0]
    # The end of a runtime's message gives the reason; its start gives node names.
    return " ".join(gist(line.rpartition("Status Message: ")[2]).split()[-16:])
