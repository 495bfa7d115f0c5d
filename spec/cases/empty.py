"""Rows with no visible key. V has a mean of 2, so that its mean cannot pass for zeros."""

from numpy import s_

from ..case import case
from ..designs import bias, hide, offset_values, valid

_PLACES = {
    "row": ("B1LS", s_[0, :, 3]),
    "head": ("BHLS", s_[:, 1]),
    "item": ("B1LS", s_[1]),
    "item-keys": ("B11S", s_[1]),
    "everything": ("B1LS", s_[...]),
}
_CATCHES = "NaN or the mean of V from an empty {}"

# fmt: off
CASES = (
    *(case(f"all-masked.{what}-{kind}", "5.1", _CATCHES.format(what), hide(place), offset_values,
           mask=f"{kind} {axes}", tags="static" if (what, kind) == ("item", "bool") else "")
      for what, (axes, place) in _PLACES.items() for kind in ("bool", "add")),
    *(case(f"all-masked.block-{what}-{kind}", "5.1", _CATCHES.format(what) + ", in a block",
           hide(_PLACES[what][1]), mask=f"{kind} BHLS", block="self")
      for what in ("row", "head", "item") for kind in ("bool", "add")),
    case("all-masked.block-weights", "5.1", "one empty head that turns a whole block into NaN",
         hide(s_[:, 1]), mask="bool BHLS", block="self", weights=True),
    case("all-masked.causal-left-padding", "5.1", "rows emptied by two masks together",
         hide(s_[0, ..., :3]), offset_values, causal=True, mask="bool B11S", tags="padding"),
    case("all-masked.with-bias", "5.1", "a guard that looks for a mask of only 0 and -inf",
         bias(), hide(s_[1, :, 0]), offset_values, mask="add B1LS"),
    case("all-masked.query-mask", "5.1", "rows hidden through a last axis of 1",
         hide(s_[0, :, 2:4]), offset_values, mask="bool B1L1"),
    case("all-masked.one-key", "5.1", "a shortcut for one key that skips the mask", hide(s_[1]),
         offset_values, mask="bool B1LS", queries=2, keys=1),
    case("all-masked.cross", "5.1", "an encoder output that is all padding", hide(s_[0]),
         offset_values, mask="bool B1LS", queries=3, keys=10, tags="cross"),
    case("all-masked.tiled", "5.1", "an empty row that spans many tiles", hide(s_[:, :, 1]),
         offset_values, mask="bool B1LS", batch=1, heads=1, queries=3, keys=600),
    *(case(f"all-masked.aligned-{what}-{kind}", "5.1",
           _CATCHES.format(what) + ", in a kernel that takes masks only at aligned lengths",
           hide(_PLACES[what][1]), offset_values, mask=f"{kind} B1LS", heads=1, queries=4, keys=16)
      for what in ("row", "item") for kind in ("bool", "add")),
    case("all-masked.window", "5.1", "rows whose window lies past the last key", offset_values,
         window=(2, 2), queries=9, keys=4),
    case("all-masked.valid-length-zero", "5.1", "a static cache that holds nothing yet",
         valid(0, 5), cache="static", queries=1, keys=8),
    case("all-masked.negative-offset", "5.1", "more queries than valid keys", valid(2, 6),
         cache="static", causal=True, queries=4, keys=8),
    case("all-masked.weights", "8.1", "uniform or NaN weights on an empty row",
         hide(s_[0, :, 3]), offset_values, mask="bool BHLS", weights=True),
)
