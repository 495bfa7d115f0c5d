"""flash_attn_with_kvcache: it writes new keys and values into the cache, and attends to that."""

from functools import cached_property

import numpy as np
import torch

from ...spec.artefacts import Layouts
from ...spec.dtypes import Array, Tensors
from ...spec.storing import STALE_KEY, STALE_VALUE, Pages, pages_for
from ..base import CacheMiswritten
from ..tensors import has_same_bits, to_numpy, to_torch
from .convention import Kernel, Operands
from .flash import Flash, by_token

_STALE = {"k": STALE_KEY, "v": STALE_VALUE}
_PAST = {"k": "past_key", "v": "past_value"}
_SPARE_SLOTS = 3
_OF_A_CACHE = ("packed", "slice", "offset", "far")
"""The layouts that a cache can have: its last axis is dense, and its slots are apart."""


class FlashWithCache(Flash):
    @cached_property
    def whole(self) -> Tensors:
        """K and V as they are to be after the call, though no key is rotated here."""
        feed = self.feed
        if "past_key" not in feed:
            return {name: feed[name] for name in "kv"}
        return {name: np.concatenate([feed[_PAST[name]], feed[name]], axis=2) for name in "kv"}

    @cached_property
    def lengths(self) -> Array:
        batch, _, keys, _ = self.whole["k"].shape
        return self.feed.get("valid_lengths", np.full(batch, keys))

    @cached_property
    def new_tokens(self) -> int:
        """How many of each item's last keys the call brings, if the function takes any."""
        if not self.parameters.takes("k"):
            return 0
        if "past_key" in self.feed:
            return int(self.feed["k"].shape[2])
        queries = self.feed["q"].shape[2]
        is_decoding = "valid_lengths" in self.feed and "causal" in dict(self.call.keywords)
        return queries if is_decoding and self.lengths.min() >= queries else 0

    @cached_property
    def new_slots(self) -> tuple[Array, Array]:
        """The item and the token of each."""
        first = self.lengths - self.new_tokens
        return np.arange(first.size)[:, None], first[:, None] + np.arange(self.new_tokens)

    @cached_property
    def starts(self) -> Array:
        """The slot of each item's first key."""
        return (2 + 3 * np.arange(self.lengths.size)) * (self.call.placing == "left-padded")

    @cached_property
    def pages(self) -> Pages:
        """A cache with no pages has one for each item."""
        if self.call.page:
            settled = self.lengths - self.feed["q"].shape[2]
            return pages_for(self.whole["k"], self.whole["v"], settled, self.call.page)
        rows = np.arange(self.lengths.size)
        slots = self.whole["k"].shape[2] + self.starts.max() + _SPARE_SLOTS
        return Pages((rows[::-1] + 1 if self.call.placing == "shuffled" else rows)[:, None], slots)

    def cache(self, name: str, is_written: bool) -> Array:
        x = self.whole[name]
        if not is_written and self.new_tokens:
            x = x.copy()
            x[self.new_slots[0], :, self.new_slots[1]] = _STALE[name]
        if self.starts.any():
            room = [(0, 0), (0, 0), (0, self.starts.max()), (0, 0)]
            wider = np.pad(x, room, constant_values=_STALE[name])
            x = np.stack(
                [np.roll(wider[at], start, axis=1) for at, start in enumerate(self.starts)]
            )
        pool = self.pages.pool(x, _STALE[name])
        return pool if self.call.page or self.call.placing == "shuffled" else pool[: len(x)]

    def placed(self) -> Tensors:
        kept = ("q", "slopes", "sinks", "cos", "sin")
        placed = {name: x for name, x in self.feed.items() if name in kept}
        placed |= {name: self.cache(name, is_written=False) for name in "kv"}
        if self.new_tokens:
            item, token = self.new_slots
            placed |= {f"new_{n}": self.whole[n][item, :, token].swapaxes(1, 2) for n in "kv"}
        numbers = {"cache_seqlens": self.starts + self.lengths - self.new_tokens}
        if self.call.page:
            numbers[self.keyword_for("page")] = self.pages.table
        if self.call.placing:
            where = self.starts if self.starts.any() else self.pages.table[:, 0]
            numbers[self.keyword_for(f"placing:{self.call.placing}")] = where
        return placed | {name: x.astype(np.int32) for name, x in numbers.items()}

    def layouts(self) -> Layouts:
        """What a cache cannot have goes to the new keys or values."""
        found: dict[str, str] = {}
        for name, kind in super().layouts():
            if name in _STALE and kind not in _OF_A_CACHE:
                found |= {name: "packed", f"new_{name}": kind}
            else:
                found.setdefault(name, "slice" if kind == "far" and self.call.page else kind)
        return tuple(found.items())

    def invoke(self, kernel: Kernel, given: Operands) -> Operands:
        keywords = self.keywords(given)
        keywords |= {name: x for name, x in given.items() if x.dtype == torch.int32}
        if self.new_tokens:
            keywords |= {name: by_token(given[f"new_{name}"]) for name in "kv"}
        if "cos" in given:
            keywords |= {self.keyword_for("rope:half"): given["cos"], "rotary_sin": given["sin"]}
        returned = kernel(*(by_token(given[name]) for name in "qkv"), **keywords)
        return self.by_head(self.results(returned), given)

    def require_unchanged(self, given: Operands, before: Operands) -> None:
        if not self.new_tokens:
            return super().require_unchanged(given, before)
        super().require_unchanged(given, {n: x for n, x in before.items() if n not in _STALE})
        for name in "kv":
            got, right = given[name].cpu(), to_torch(self.cache(name, is_written=True))
            if name == "k" and "cos" in given:  # Rotated keys are judged as `present_key`.
                item, token = self.new_slots
                right[item, :, token] = got[item, :, token]
            if not has_same_bits(got, right):
                place = by_token(got != right).nonzero()[:1].flatten().tolist()
                raise CacheMiswritten(f"{name}_cache{place} is wrong after the call")
        return None

    def gathered(self, outputs: Tensors, given: Operands) -> Tensors:
        if "past_key" in self.feed:
            keys = self.whole["k"].shape[2]
            outputs["present_key"] = to_numpy(given["k"][:, :, :keys])
            outputs["present_value"] = to_numpy(given["v"][:, :, :keys])
        return super().gathered(outputs, given)
