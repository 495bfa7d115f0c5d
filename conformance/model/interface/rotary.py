"""The frequencies of rotary embedding that a config describes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....spec.dtypes import Array


@dataclass(frozen=True)
class Rotary:
    base: float
    kind: str = "default"
    settings: dict[str, Any] = field(default_factory=dict)
    share: float = 1.0
    """Of a head's features, those that are turned."""
    width: int | None = None
    """Their number, where the config gives that."""

    @property
    def switch(self) -> int | None:
        """Past this length, other frequencies take over."""
        length = self.settings.get("original_max_position_embeddings")
        return length if self.kind == "longrope" and isinstance(length, int) else None

    def turned_features(self, head_size: int) -> int:
        return self.width or int(head_size * self.share)

    def frequencies(self, head_size: int, length: int) -> Array | None:
        """In radians a position, for each pair. None if this kind is unknown or ill described."""
        width = self.turned_features(head_size)
        plain = self.base ** -(np.arange(0, width, 2) / width)
        try:
            return self._scaled(plain, length)
        except (KeyError, TypeError, ValueError, ZeroDivisionError):
            return None

    def _scaled(self, plain: Array, length: int) -> Array | None:
        settings = self.settings
        if self.kind in ("default", "mrope", "dynamic") and "alpha" not in settings:
            return plain  # A dynamic one changes only past the maximum length.
        if self.kind == "linear":
            return np.asarray(plain / settings["factor"])
        if self.kind == "longrope" and self.switch:
            factors = settings["long_factor" if length > self.switch else "short_factor"]
            return np.asarray(plain / np.array(factors, float))
        if self.kind not in ("llama3", "yarn"):
            return None
        slowed = (
            self._slowed_by_llama3(plain) if self.kind == "llama3" else self._slowed_by_yarn(plain)
        )
        return np.asarray(plain * (1 - slowed + slowed / settings["factor"]))

    def _slowed_by_llama3(self, plain: Array) -> Array:
        """From 0 for a pair that turns often within the trained length, to 1 for a slow one."""
        low, high = self.settings["low_freq_factor"], self.settings["high_freq_factor"]
        turns = self.settings["original_max_position_embeddings"] * plain / math.tau
        return np.asarray(np.clip((high - turns) / (high - low), 0, 1))

    def _slowed_by_yarn(self, plain: Array) -> Array:
        """The same, with a ramp over the index of the pair."""
        trained, pairs = self.settings["original_max_position_embeddings"], len(plain)
        turns = (self.settings.get("beta_fast") or 32, self.settings.get("beta_slow") or 1)
        first, last = (pairs * math.log(trained / (n * math.tau), self.base) for n in turns)
        if self.settings.get("truncate", True):
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, 2 * pairs - 1)
        return np.asarray(np.clip((np.arange(pairs) - first) / max(last - first, 1e-3), 0, 1))
