"""ALiBi and rotary positions."""

from ..case import case
from ..designs import alibi

_LAYOUTS = ("half", "interleaved")

# fmt: off
CASES = (
    case("position.alibi", "6.1", "one head's slope used for all", alibi, mask="add 1HLS"),
    case("position.alibi-causal", "6.1", "ALiBi lost under a causal mask", alibi,
         mask="add 1HLS", causal=True),
    case("position.alibi-decode", "6.1", "distances measured without the cache", alibi,
         mask="add 1HLS", cache="past", causal=True, past=9, queries=1),
    case("position.alibi-far", "6.1", "a bias that is cut off at a distance", alibi,
         mask="add 1HLS", batch=1, heads=2, queries=80, head_size=8),
    *(case(f"position.rope-{layout}", "6.2", "the other pairing, or the opposite rotation",
           rope=layout, causal=True) for layout in _LAYOUTS),
    *(case(f"position.rope-{layout}-{name}", "6.2", "positions that restart at 0 after the cache",
           rope=layout, causal=True, cache="past", heads=2, past=5, queries=queries)
      for layout in _LAYOUTS for name, queries in (("decode", 1), ("chunk", 3))),
    case("position.rope-large-head", "6.2", "only part of the head rotated", rope="half",
         causal=True, batch=1, heads=1, head_size=64),
)
