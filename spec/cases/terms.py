"""Sinks, the log-sum-exp, and positions as today's kernels take them."""

from functools import partial

from numpy import s_

from ..case import case as any_case
from ..designs import hide, level, offset_values, scores, tally, valid
from ..serving_designs import scattered_positions, sinks, slopes

case = partial(any_case, heads=2, head_size=8)
"""Small, as every element is stored in each dtype."""
_NEW = {"since": 2}
_SINKS = {"sinks": True, "causal": True, **_NEW}
_SOME_SINKS = sinks(2.5, -1, 0.5, 4)
_DECODE = {"cache": "past", "queries": 1}
_ENDS = {"ends_aligned": True, "causal": True, **_NEW}
_LSE = {"lse": True, **_NEW}
_ALIBI = {"alibi": True, "ends_aligned": True, **_NEW}
_PARTIAL = {"causal": True, "rotated": 16, "head_size": 48, "heads": 2, **_NEW}

# fmt: off
CASES = (
    case("sinks.causal", "6.5", "sinks left out, scaled, or taken from one head",
         _SOME_SINKS, offset_values, **_SINKS),
    case("sinks.not-causal", "6.5", "sinks honoured only on the causal path",
         _SOME_SINKS, offset_values, keys=11, **_SINKS | {"causal": False}),
    case("sinks.grouped", "6.5", "sinks indexed by KV head", _SOME_SINKS, offset_values,
         heads=8, kv_heads=2, head_size=64, batch=1, **_SINKS),
    case("sinks.scale", "6.5", "sinks multiplied by the scale", _SOME_SINKS, offset_values,
         scale=0.125, **_SINKS),
    case("sinks.decode", "6.5", "a decode kernel without sinks", _SOME_SINKS, offset_values,
         past=9, batch=1, head_size=64, **_SINKS | _DECODE),
    case("sinks.decode-long", "6.5", "a sink counted in every split", sinks(7, 5), tally,
         past=600, batch=1, heads=2, kv_heads=1, head_size=8, **_SINKS | _DECODE),
    case("sinks.tiles", "6.5", "a sink added at every tile", sinks(5, 3), offset_values,
         queries=150, batch=1, heads=2, head_size=8, **_SINKS),
    case("sinks.window", "6.5", "a sink that leaves the window with the first key",
         _SOME_SINKS, offset_values, window=(4, None), queries=12, tags="window", **_SINKS),
    case("sinks.empty-first-split", "6.5", "a sink that only the first split adds, if it has keys",
         sinks(4, 2), offset_values, window=(40, None), past=300, batch=1, heads=2, kv_heads=1,
         head_size=8, tags="window", **_SINKS | _DECODE),
    case("sinks.extreme", "6.5", "a maximum that leaves out the sink, so that exp overflows",
         sinks(120, -120, 0), offset_values, heads=3, **_SINKS),
    case("sinks.scores-large", "6.5", "a sink from which the maximum is not subtracted",
         sinks(30, 27, 32), scores(level(30, spread=2)), offset_values, **_SINKS),
    case("sinks.empty-rows", "6.5", "NaN where only the sink is left", _SOME_SINKS, offset_values,
         queries=9, keys=5, **_SINKS | _ENDS),
    case("sinks.empty-rows-masked", "6.5", "NaN where a mask leaves only the sink", _SOME_SINKS,
         offset_values, hide(s_[0, :, 2], s_[1, ..., :3]), mask="bool B1LS",
         **_SINKS | {"causal": False}),
    case("sinks.gradients", "6.5", "a backward pass that leaves the sink out of its weights",
         _SOME_SINKS, grad=True, **_SINKS),

    case("lse.plain", "8.4", "a log-sum-exp in base 2, or without the maximum", keys=11, **_LSE),
    case("lse.causal", "8.4", "hidden keys counted in the log-sum-exp", causal=True, **_LSE),
    case("lse.scale", "8.4", "a maximum taken before the scale", scale=0.7, **_LSE),
    case("lse.grouped", "8.4", "a log-sum-exp laid out by token or by KV head", heads=6,
         kv_heads=2, head_size=64, **_LSE),
    case("lse.softcap", "8.4", "a log-sum-exp of the scores before the cap",
         scores(level(6, spread=9)), softcap=5.0, **_LSE),
    *(case(f"lse.scores-{name}", "8.4", "a log of a sum that has overflowed or underflowed",
           scores(level(base, (3, base + 25), spread=5)), **_LSE)
      for name, base in (("high", 100), ("low", -150))),
    case("lse.empty-rows", "8.4", "a finite log-sum-exp for no keys, which spoils a merge",
         queries=9, keys=5, **_LSE | _ENDS),
    case("lse.empty-rows-masked", "8.4", "a finite log-sum-exp for a row that a mask empties",
         hide(s_[0, :, 2], s_[1, ..., :3]), mask="bool B1LS", **_LSE),
    case("lse.merged", "8.4", "the log-sum-exp of one split in place of that of all", tally,
         scores(level(0, (5, 6), (2000, 6))), queries=2, keys=2100, batch=1, heads=2,
         head_size=64, **_LSE),
    case("lse.merged-with-empty-splits", "8.4", "an empty split that counts in the merge", tally,
         valid(1500, 40), cache="static", queries=1, keys=2100, heads=1, head_size=64, **_LSE),

    *(case(f"causal.ends-aligned-{name}", "4.2", "a diagonal that starts at the first key",
           offset_values, queries=queries, keys=keys, heads=1, head_size=8, **_ENDS)
      for name, queries, keys in (("more-keys", 4, 11), ("more-queries", 11, 4),
                                  ("one-query", 1, 9), ("empty-tiles", 150, 10))),
    *(case(f"window.ends-aligned-{name}", "4.3", "a window that is off by one or starts top-left",
           offset_values, queries=9, keys=14, window=window, **_ENDS | {"causal": False})
      for name, window in (("both", (3, 2)), ("left", (2, None)), ("right", (None, 1)),
                           ("self", (0, 0)))),
    case("position.slopes", "6.1", "a distance that keeps its sign", slopes, **_ALIBI),
    case("position.slopes-causal", "6.1", "one item's slopes used for all", slopes, causal=True,
         heads=6, kv_heads=2, **_ALIBI),
    case("position.slopes-more-keys", "6.1", "distances from the query's index", slopes,
         queries=5, keys=12, **_ALIBI),
    *(case(f"position.rope-partial-{layout}{name}", "6.2", "features turned that should stay",
           rope=layout, **_PARTIAL | settings)
      for layout in ("half", "interleaved")
      for name, settings in (("", {}), ("-decode", {"past": 5, **_DECODE}))),
    case("position.rope-ids", "6.2", "given positions that are ignored", scattered_positions,
         rope="half", position_ids=True, head_size=16, causal=True, **_NEW),
)
