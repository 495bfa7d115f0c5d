"""Key and value caches."""

from numpy import s_

from ..case import case
from ..designs import hide, level, scatter, scores, tally, valid

_PAST = {"cache": "past", "causal": True, "heads": 2}
_STATIC = {"cache": "static", "heads": 2, "keys": 10}
_GROUPED = {"heads": 6, "kv_heads": 2, "head_size": 8}

# fmt: off
CASES = (
    case("cache.prefill", "7.1", "an empty past refused or misread", past=0, **_PAST),
    case("cache.decode", "7.1", "a top-left diagonal that hides the cache", past=6, queries=1,
         **_PAST),
    case("cache.decode-first", "7.1", "a past of one token squeezed away", past=1, queries=1,
         **_PAST),
    case("cache.chunk", "7.1", "a chunk that sees its own future", past=5, queries=3, **_PAST),
    case("cache.chunk-longer-than-past", "7.1", "an offset taken from the wrong length", past=2,
         queries=6, **_PAST),
    case("cache.keys-unlike-queries", "4.2", "an offset of keys minus queries, not the past",
         past=3, queries=2, keys=4, **_PAST),
    case("cache.one-query-two-keys", "4.2", "a causal mask skipped whenever there is one query",
         past=3, queries=1, keys=2, **_PAST),
    case("cache.not-causal", "7.1", "new keys joined before the past", past=4, queries=3,
         **_PAST | {"causal": False}),
    *(case(f"cache.decode-at-{past + 1}", "7.1", "the newest key lost at a tile edge", past=past,
           queries=1, batch=1, head_size=8, **_PAST | {"heads": 1}) for past in (63, 64, 128)),
    case("cache.left-padding", "7.1", "a mask that covers only the new keys",
         hide(s_[0, ..., :3]), past=6, queries=2, mask="bool B11S", tags="padding", **_PAST),
    case("cache.value-size", "7.1", "a value cache with K's head size", past=4, queries=2,
         value_size=8, **_PAST),
    case("cache.grouped-decode", "7.1", "a present that holds repeated heads", past=6, queries=1,
         **_PAST | _GROUPED),
    case("cache.grouped-chunk", "7.1", "groups and chunks confused", past=4, queries=3, batch=1,
         **_PAST | _GROUPED),
    *(case(f"cache.window-past-{past}", "4.3", "a window that ignores the cache, or is off by one",
           past=past, queries=1, window=(4, None), **_PAST) for past in (4, 5, 9)),
    case("cache.window-chunk", "4.3", "one window for a whole chunk", past=6, queries=3, batch=1,
         window=(4, None), **_PAST),
    case("cache.static-decode", "7.2", "stale slots that are attended to", valid(4, 10),
         queries=1, causal=True, **_STATIC),
    case("cache.static-chunk", "7.2", "one diagonal for all batch items", valid(5, 9), queries=3,
         causal=True, **_STATIC),
    case("cache.static-prefill", "7.2", "a diagonal aligned to the cache's capacity",
         valid(4, 4), queries=4, causal=True, **_STATIC),
    case("cache.static-not-causal", "7.2", "valid lengths honoured only when causal",
         valid(3, 8), queries=2, **_STATIC),
    case("cache.static-with-mask", "7.2", "valid lengths lost when a mask is given too",
         valid(9, 10), scatter, hide(s_[..., 9]), queries=2, mask="bool B1LS", **_STATIC),
    case("cache.static-window", "7.2", "a window placed by the capacity", valid(7, 10),
         queries=2, causal=True, window=(4, None), **_STATIC),
    case("cache.static-grouped", "7.2", "a grouped decode kernel that ignores valid lengths",
         valid(5, 12), queries=1, causal=True,
         **_STATIC | _GROUPED | {"keys": 16, "head_size": 64}),
    case("cache.static-one-query-not-causal", "7.2", "a decode kernel that needs is_causal",
         valid(3, 16), queries=1, **_STATIC | {"keys": 16, "head_size": 64}),
    case("cache.static-tile-edges", "7.2", "a valid length rounded to a decode kernel's tile",
         tally, valid(127, 128, 129), queries=1, causal=True, batch=3,
         **_STATIC | {"heads": 1, "keys": 256, "head_size": 128}),
    case("cache.static-scores-large", "9.4", "a decode kernel that keeps no maximum",
         scores(level(120, (3, 200), spread=100)), valid(16, 9), queries=1, causal=True,
         **_STATIC | {"keys": 16, "head_size": 64}),
    case("cache.static-thousands", "7.2", "a split of the keys that lies past the valid length",
         tally, valid(2049, 70), queries=1, causal=True, **_STATIC | {"heads": 1, "keys": 3000}),
)
