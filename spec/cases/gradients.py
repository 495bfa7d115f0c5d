"""The backward pass, for runtimes that have one."""

from numpy import s_

from ..case import case
from ..designs import bias, hide, level, offset_values, prefer_hidden, scores, times

_GRAD = {"grad": True, "heads": 2, "head_size": 8}
_PADDED = hide(s_[0, ..., 5:], s_[1, ..., :2])
_TILED = _GRAD | {"batch": 1, "heads": 1, "queries": 131}

# fmt: off
CASES = (
    case("grad.plain", "8.2", "a scale or the softmax's row term missing in backward", **_GRAD),
    case("grad.offset-values", "8.2", "a row term that is slightly wrong", offset_values, **_GRAD),
    case("grad.scale", "8.2", "the default scale used in backward", scale=0.6, **_GRAD),
    case("grad.causal", "8.2", "causality lost when the weights are recomputed", causal=True,
         **_GRAD),
    case("grad.causal-fewer-queries", "8.2", "another alignment in backward", causal=True,
         queries=3, keys=8, **_GRAD),
    case("grad.causal-tiled", "8.2", "a tile skipped in backward", causal=True, **_TILED),
    case("grad.tiled", "8.2", "dK and dV overwritten by each tile of queries", **_TILED),
    *(case(f"grad.padding-{kind}", "8.2", "a gradient that flows into padding", _PADDED,
           mask=f"{kind} B11S", tags="padding", **_GRAD) for kind in ("bool", "add")),
    case("grad.hidden-wins", "8.2", "a finite fill in backward", _PADDED, prefer_hidden(200),
         times(2**-7, "v"), mask="bool B11S", tags="padding", **_GRAD),
    *(case(f"grad.empty-{what}-{kind}", "8.2", "NaN gradients from an empty row", hide(place),
           offset_values, mask=f"{kind} B1LS", tags="all-masked", **_GRAD)
      for what, place in (("row", s_[0, :, 3]), ("item", s_[1])) for kind in ("bool", "add")),
    case("grad.cross", "8.2", "dQ and dK confused", queries=3, keys=11, tags="cross", **_GRAD),
    case("grad.value-size", "8.2", "dV with K's head size", value_size=16, **_GRAD),
    case("grad.grouped", "8.2", "dK and dV not summed over a group", queries=5,
         **_GRAD | {"heads": 6, "kv_heads": 2}),
    case("grad.packed", "8.2", "strides ignored in backward", packed=True, **_GRAD),
    case("grad.bias", "8.2", "a bias left out of the recomputed weights", bias(),
         mask="add BHLS", **_GRAD),
    *(case(f"grad.bias-alone-{axes}", "8.3", "no backward pass unless Q, K or V asks for one",
           bias(), mask=f"add {axes}", bias_grad=True, since=2, **_GRAD | {"head_size": size})
      for axes, size in (("BHLS", 64), ("1HLS", 32))),
    case("grad.mixed-bias", "8.2", "a float32 bias beside half-precision tensors", bias(),
         mask="add32 B1LS", tags="mixed-precision", **_GRAD),
    case("grad.mixed-loss-scale", "8.2", "overflow under the loss scaling of mixed precision",
         times(512, "grad_out"), tags="mixed-precision", **_GRAD),
    case("grad.scores-negative", "8.2", "weights recomputed without the row's statistics",
         scores(level(-9, spread=2)), **_GRAD),
)
