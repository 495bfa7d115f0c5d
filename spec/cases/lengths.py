"""Lengths around the usual tile sizes, long rows, and the opt-in long tier."""

from numpy import s_

from ..case import case
from ..designs import hide, level, offset_values, ramp, scores, shift, tally, times, valid

_ONE = {"batch": 1, "heads": 1}
_EDGES = (2, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 257, 384)
_FLAT = times(0.25, "q")
_WINNERS = {"first": 0, "tile-end": 63, "tile-start": 128, "middle": 300, "last": 580}

# fmt: off
CASES = (
    *(case(f"length.square-{n}", "9.3", "a partial tile dropped, or its filler counted",
           scores(level(-2), noise=1), offset_values, queries=n, head_size=8, **_ONE)
      for n in _EDGES),
    *(case(f"length.causal-{n}", "9.3", "a diagonal that is wrong where it crosses a tile",
           tally, queries=n, causal=True, head_size=8, **_ONE) for n in (*_EDGES, 1500)),
    *(case(f"length.winner-{name}", "9.3", "earlier tiles not rescaled when the maximum moves",
           scores(level(-12, (key, 0))), queries=2, keys=581, **_ONE)
      for name, key in _WINNERS.items()),
    case("length.rising", "9.3", "a rescaling that is skipped for small moves of the maximum",
         scores(ramp(-6, 2)), shift("v", 2, s_[:, :, :700]), queries=2, keys=1000, **_ONE),
    case("length.falling", "9.3", "a maximum taken from the current tile alone",
         scores(ramp(2, -6)), offset_values, queries=2, keys=1000, **_ONE),
    case("length.rising-steeply", "9.3", "a maximum taken from the first tile alone",
         scores(level(-300, (s_[-1:], 0))), queries=2, keys=1000, **_ONE),
    *(case(f"length.every-key-counts-{n}", "9.3", "one key dropped from a long row, or doubled",
           _FLAT, tally, queries=queries, keys=n, head_size=size, **_ONE)
      for n, queries, size in ((513, 2, 32), (1025, 1, 64), (2048, 2, 128), (4099, 3, 128))),
    case("length.every-key-counts-masked", "9.3", "one key dropped on the masked path", _FLAT,
         tally, hide(s_[..., 7::16]), mask="bool B1LS", queries=2, keys=2051, head_size=64, **_ONE),
    case("length.last-of-thousands", "9.3", "keys cut off at a maximum length",
         scores(level(-12, (s_[-1:], 0))), queries=1, keys=8200, head_size=8, **_ONE),
    case("length.many-queries", "9.3", "a partial tile of queries left unwritten", queries=1030,
         keys=5, head_size=8, value_size=4, **_ONE),

    case("length.keys-32k", "9.3", "one key lost among 32k", _FLAT, tally, queries=4, keys=32_768,
         head_size=256, tags="long", **_ONE),
    case("length.flat-32k", "9.2", "float16 weights flushed to zero when subnormal", _FLAT,
         offset_values, queries=4, keys=32_768, tags="long", **_ONE),
    case("length.chunk-32k", "9.3", "a causal offset that is wrong far into a cache",
         valid(32_700), causal=True, cache="static", queries=130, keys=32_768, tags="long",
         **_ONE),
    *(case(f"length.causal-{n // 1024}k", "9.3", "an index that overflows at this length",
           queries=n, causal=True, tags="long", **_ONE) for n in (8192, 32_768)),
)
