"""What a kernel's signature says: how it is called, and which features it has keywords for."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

CONVENTIONS = {
    "sdpa": "direct",
    "flash": "flash",
    "flash-varlen": "flash-varlen",
    "flash-kvcache": "flash-kvcache",
}
"""What `--call` takes, and the route of each."""

_OPTIONAL = {
    "softcap": ("softcap",),
    "sinks": ("sinks", "learnable_sink", "s_aux"),
    "lse": ("return_softmax_lse", "return_lse", "return_attn_probs"),
}
_OPTIONAL_IN_FLASH = {
    "window": ("window_size",),
    "alibi": ("alibi_slopes",),
    "page": ("block_table", "page_table"),
    "rope:half": ("rotary_cos",),
    "rope:interleaved": ("rotary_cos",),
    "placing:shuffled": ("cache_batch_idx",),
    "placing:left-padded": ("cache_leftpad",),
}
"""By feature, the keywords that it goes by."""


@dataclass(frozen=True)
class Parameters:
    names: frozenset[str] = frozenset()
    takes_any: bool = True
    """It has **keywords, or no signature that can be read."""

    @classmethod
    def of(cls, kernel: Callable[..., Any]) -> "Parameters":
        try:
            listed = inspect.signature(getattr(kernel, "forward", kernel)).parameters.values()
        except (TypeError, ValueError):
            return cls()
        by_name = (p for p in listed if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
        return cls(frozenset(p.name for p in by_name), any(p.kind is p.VAR_KEYWORD for p in listed))

    @property
    def convention(self) -> str:
        """The route that the names make plain, or else PyTorch's."""
        if "cu_seqlens_q" in self.names:
            return "flash-varlen"
        if self.names & {"cache_seqlens", "k_cache"}:
            return "flash-kvcache"
        is_flash = {"causal", "softmax_scale"} <= self.names and "attn_mask" not in self.names
        return "flash" if is_flash else "direct"

    def keyword_for(self, feature: str) -> str | None:
        return next((n for n in (_OPTIONAL | _OPTIONAL_IN_FLASH)[feature] if n in self.names), None)

    def lacking(self, convention: str) -> frozenset[str]:
        optional = _OPTIONAL if convention == "direct" else _OPTIONAL | _OPTIONAL_IN_FLASH
        return frozenset(feature for feature in optional if not self.keyword_for(feature))

    def takes(self, name: str) -> bool:
        return self.takes_any or name in self.names
