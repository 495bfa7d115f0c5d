"""Cases that also run again on changed inputs, and compare the runtime with itself."""

from numpy import s_

from ..case import case
from ..designs import hide, scatter, valid

_PADDED = hide(s_[0, ..., 5:], s_[1, ..., :2])
_PREFILL = {"relation": "decode", "cache": "past", "causal": True, "queries": 8, "batch": 1}

# fmt: off
CASES = (
    *(case(f"property.hidden-content-{kind}", "3.6", "padding whose content moves real tokens",
           _PADDED, mask=f"{kind} B1LS", relation="hidden", tags="padding")
      for kind in ("bool", "add")),
    case("property.hidden-content-cache", "7.2", "stale slots whose content matters",
         valid(4, 6), cache="static", causal=True, queries=2, keys=8, relation="hidden"),
    case("property.hidden-not-finite", "3.8", "nothing: it reports what NaN in padding does",
         _PADDED, mask="bool B1LS", relation="not-finite"),
    case("property.future", "4.1", "later tokens that move earlier ones", causal=True,
         relation="future"),
    case("property.future-block", "4.1", "later tokens that move earlier ones in a block",
         causal=True, block="self", relation="future"),
    case("property.decode", "7.3", "cached decoding that differs from prefill", **_PREFILL),
    case("property.decode-rope", "7.3", "a cache that is rotated again at each step", rope="half",
         **_PREFILL),
    case("property.decode-window", "7.3", "a window that drifts while decoding",
         window=(4, None), **_PREFILL),
    case("property.batch", "2.1", "a batch item that depends on its neighbours", scatter,
         mask="bool B1LS", batch=3, heads=2, relation="batch"),
    case("property.batch-block", "2.1", "a block that mixes batch items", block="self", batch=3,
         relation="batch"),
    case("property.after-one-token", "1.7", "a kernel that keeps the shape of its first call",
         batch=1, heads=2, queries=19, relation="warm-up"),
    case("property.after-one-token-masked", "1.7", "a mask that keeps the shape of the first call",
         _PADDED, mask="bool B1LS", heads=1, queries=19, relation="warm-up"),
    *(case(f"property.nan-query-{name}", "1.8", "a guard that turns NaN into a number",
           relation="nan-query", since=2, batch=1, **{"heads": 2, "head_size": 64} | settings)
      for name, settings in (("plain", {}), ("causal", {"causal": True}),
                             ("masked", {"mask": "bool B1LS"}),
                             ("decode", {"queries": 1, "keys": 64}),
                             ("tiles", {"queries": 40, "head_size": 16}),
                             ("causal-tiles", {"queries": 40, "head_size": 16, "causal": True}))),
    case("property.far-strides", "1.6", "an address that is computed in 32 bits",
         relation="far-strides", tags="long views", since=2, head_size=64),
    case("property.permutation", "6.4", "a hidden dependence on position", relation="permute"),
    case("property.permutation-block", "6.4", "a hidden dependence on position in a block",
         block="self", relation="permute"),
)
