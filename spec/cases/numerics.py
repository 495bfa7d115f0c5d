"""Range and precision. Rows with huge scores have a clear winner, or any answer would pass."""

from ..case import case
from ..designs import level, offset_values, scores, shift, times, values_follow_scores

_LONG = {"batch": 1, "heads": 1, "queries": 2}

# fmt: off
CASES = (
    case("numerics.scores-large", "9.4", "exp taken without subtracting the maximum",
         scores(level(120, (3, 200), spread=100))),
    case("numerics.scores-past-half-exp", "9.4", "exp overflowing float16, which ends near e^11",
         scores(level(13, spread=2))),
    case("numerics.scores-very-negative", "9.4", "a running maximum that starts at zero",
         scores(level(-300, (4, -200), spread=100))),
    case("numerics.scores-below-any-fill", "9.4", "a running maximum that starts at -10000",
         scores(level(-14_000, (2, -11_000), spread=1000))),
    case("numerics.scores-negative", "9.4", "an epsilon or a zero logit in the normaliser",
         scores(level(-9, spread=2)), offset_values),
    case("numerics.scores-clamped", "9.4", "scores clamped or capped before the softmax",
         scores(level(2000, (5, 3000), spread=500))),
    case("numerics.products-overflow", "9.4", "float16 products past 65,504 before the scale",
         scores(level(12_000, (1, 20_000), spread=6000)), head_size=64, batch=1, heads=2),
    case("numerics.products-overflow-negative", "9.4", "products that overflow to -inf",
         scores(level(-18_000, (6, -12_000), spread=2000)), head_size=64, batch=1, heads=2),
    case("numerics.random-huge", "9.1", "overflow, as distinct from rounding of huge scores",
         times(90, "q", "k")),
    case("numerics.values-large", "9.4", "an unnormalised sum of values kept in float16",
         times(0.5, "q"), times(2000, "v"), shift("v", 8000), keys=64, **_LONG),
    case("numerics.values-small", "9.1", "small values flushed to zero", times(2**-10, "v")),
    case("numerics.queries-small", "9.1", "small queries flushed to zero", times(2**-7, "q"),
         times(2**7, "k")),
    case("numerics.one-winner", "9.5", "V or the output passed through a narrower type",
         scores(level(-30, (2, 0)), noise=0.01)),
    case("numerics.two-rivals", "9.5", "an approximate exp, or scores in a narrower type",
         times(1.5, "q", "k"), queries=40, keys=2, head_size=8),
    case("numerics.small-weights", "9.5", "small weights dropped, as by top-k or a threshold",
         scores(level(-7, (0, 0))), offset_values, shift("v", -2, (..., 0, slice(None))),
         keys=400, **_LONG),
    *(case(f"numerics.scale-exact-{size}", "1.2", "a scale that is off by as little as 2%",
           values_follow_scores, keys=2048, head_size=size, value_size=size, **_LONG)
      for size in (16, 64)),
    case("numerics.flat-thousands", "9.2", "a sum that stops growing in half precision",
         times(0.05, "q"), offset_values, keys=4096, **_LONG),
    *(case(f"numerics.long-tail-{depth}", "9.2", "per-tile sums too small for a half accumulator",
           scores(level(-depth, (0, 0))), times(0.1, "v"), shift("v", 1), keys=8192, head_size=8,
           **_LONG) for depth in (9, 11, 13)),
    case("numerics.long-head", "9.2", "a dot product accumulated in half precision",
         scores(level(3, spread=3), noise=0.05), batch=1, heads=1, queries=8, keys=4,
         head_size=512, value_size=8),
)
