"""Linear attention, and Performer."""

import numpy as np

from ..case import Design, Draft, case
from ..designs import offset_values, times

_RULES = ("linear", "gated", "delta", "gated_delta")
_USUAL = {"heads": 2, "head_size": 8, "since": 2}


def _gates(most_decay: float = 1.0) -> Design:
    """Keys have a length near 1, as the delta rules need, and each gate is in its range."""

    def design(draft: Draft) -> None:
        key = draft["k"]
        key /= np.sqrt(np.cumsum(key**2, axis=-1)[..., -1:])
        if "decay" in draft.tensors:
            draft["decay"][...] = -most_decay * draft.draw.uniform(*draft["decay"].shape)
        if "beta" in draft.tensors:
            draft["beta"][...] = draft.draw.uniform(*draft["beta"].shape)

    return design


def _faint_writes(draft: Draft) -> None:
    """Each token adds less to the state than half precision can hold beside it."""
    draft["past_state"][...] = 1 + abs(draft["past_state"]) / 8
    draft["k"][...], draft["q"][...] = 0.25, 1
    draft["v"][...] = draft.precision.unit * (2 + draft["v"] / 8)


# fmt: off
CASES = (
    *(each for rule in _RULES for name in [f"linear.{rule.replace('_', '-')}"] for each in (
        case(f"{name}-prefill", "10.1", "a state that is read before it is updated", _gates(),
             times(0, "past_state"), rule=rule, **_USUAL),
        case(f"{name}-decode", "10.1", "a past state that is ignored or transposed", _gates(),
             rule=rule, queries=1, **_USUAL),
        case(f"{name}-chunks", "10.2", "a state that is lost or not decayed between chunks",
             _gates(0.05), rule=rule, queries=150, batch=1, **_USUAL),
        case(f"{name}-grouped", "10.1", "query heads that read another's state", _gates(),
             rule=rule, kv_heads=2, value_size=12, **_USUAL | {"heads": 6}),
    )),
    *(case(f"linear.{rule.replace('_', '-')}-by-feature", "10.1", "one decay for a whole head",
           _gates(), rule=rule, decay_by_feature=True, queries=20, **_USUAL)
      for rule in ("gated", "gated_delta")),
    *(case(f"linear.chunk-edge-{count}", "10.2", "a last chunk that is dropped or padded wrongly",
           _gates(0.1), rule="gated_delta", queries=count, batch=1, **_USUAL)
      for count in (63, 64, 65)),
    case("linear.decay-steep", "10.2", "exp of a chunk's summed decay, which overflows",
         _gates(12), rule="gated_delta", queries=70, batch=1, **_USUAL),
    case("linear.scale", "10.1", "a given scale that is ignored", _gates(), rule="gated_delta",
         scale=0.7, **_USUAL),
    case("linear.faint-writes", "10.2", "a state that is carried in half precision",
         _faint_writes, rule="linear", queries=100, batch=1, **_USUAL),
    *(case(f"linear.performer-{name}", "10.3", "features that lack their scale or their norm",
           times(0.5, "q", "k"), offset_values, performer=True, since=2, **settings)
      for name, settings in (("plain", {}), ("cross", {"keys": 40}), ("causal", {"causal": True}))),
)
