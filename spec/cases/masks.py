"""Padding, and what a mask means and how it broadcasts."""

from itertools import product

from numpy import s_

from ..case import case
from ..designs import bias, fill, hide, level, offset_values, prefer_hidden, scatter, scores

_PADDINGS = {
    "right": ("padding that is not hidden", (s_[0, ..., 5:], s_[1, ..., 2:])),
    "left": ("a mask reduced to a length", (s_[0, ..., :2], s_[1, ..., :5])),
    "holes": ("a mask reduced to a start and an end", (s_[0, ..., 1::2], s_[1, ..., 2:4])),
}
_BOTH_SIDES = hide(s_[0, ..., 4:], s_[1, ..., :3])
_BROADCASTS = [
    "".join(axes)
    for rank in (1, 2, 3, 4)
    for axes in product(*(letter + "1" for letter in "BHLS"[-rank:]))
]
_SMALL = {"queries": 4, "keys": 5, "head_size": 8}
_LONG = {"batch": 2, "heads": 1, "queries": 3, "keys": 700}

# fmt: off
CASES = (
    *(case(f"padding.{side}-{name}", "3.6", catches, hide(*places), mask=mask, block=block,
           tags="static" if (side, name) == ("left", "full") else "")
      for side, (catches, places) in _PADDINGS.items()
      for name, mask, block in (("bool", "bool B11S", ""), ("add", "add B11S", ""),
                                ("full", "bool B1LS", ""), ("block", "bool B11S", "self"))),
    case("padding.none", "3.1", "an all-True mask that changes the result", mask="bool B11S"),
    case("padding.one-real-token", "3.6", "a single visible key mishandled",
         hide(s_[0, ..., 1:], s_[1, ..., :-1]), mask="bool B1LS"),
    case("padding.one-query", "3.6", "padding lost on the decode path", _BOTH_SIDES,
         mask="bool B11S", queries=1, keys=7),
    case("padding.fusable", "3.6", "a fused masked kernel that only common sizes reach",
         _BOTH_SIDES, mask="add B1LS", heads=1, queries=16, keys=32, head_size=64),
    *(case(f"padding.hidden-wins-{kind}", "3.6", "a finite fill such as -10000", _BOTH_SIDES,
           prefer_hidden(14_000), mask=f"{kind} B1LS") for kind in ("bool", "add")),
    case("padding.hidden-wins-aligned", "3.6", "a finite fill in a kernel for aligned lengths",
         _BOTH_SIDES, prefer_hidden(14_000), mask="bool B1LS", heads=1, queries=4, keys=16),
    case("padding.hidden-wins-keys", "3.6", "a finite fill on the key-padding path", _BOTH_SIDES,
         prefer_hidden(14_000), mask="bool B11S"),
    case("padding.hidden-is-huge", "3.6", "a small weight left on padding", _BOTH_SIDES,
         prefer_hidden(0), mask="bool B1LS"),
    case("padding.hidden-sets-maximum", "3.6", "a row maximum taken before the mask", _BOTH_SIDES,
         prefer_hidden(200), mask="bool B1LS"),
    case("padding.visible-very-negative", "3.6", "a fill that replaces scores and beats them",
         hide(s_[..., 4:]), scores(level(-14_000, (1, -11_000), spread=1000)), mask="bool B1LS"),
    case("padding.lowest-finite", "3.7", "the lowest finite number mishandled as a mask",
         fill(None, s_[0, ..., 4:], s_[1, ..., :3]), mask="add B1LS"),
    case("padding.lowest-finite-overflows", "3.7", "NaN once a negative score is added to it",
         fill(None, s_[..., :3]), scores(level(-300, (5, -200), spread=50)), mask="add B1LS"),
    *(case(f"padding.first-tiles-hidden-{kind}", "9.3", "NaN from a maximum that is still -inf",
           hide(s_[0, ..., :530], s_[1, ..., :64]), mask=f"{kind} B1LS", **_LONG)
      for kind in ("bool", "add")),
    case("padding.middle-tiles-hidden", "9.3", "a loop that stops at the first hidden tile",
         hide(s_[0, ..., 128:640], s_[1, ..., 32:64]), mask="bool B1LS", **_LONG),
    case("padding.last-tiles-hidden", "9.3", "NaN from a split of the keys that is wholly hidden",
         hide(s_[0, ..., 100:], s_[1, ..., 511:]), mask="bool B1LS", **_LONG),
    case("padding.leak-at-any-key", "3.6", "one hidden key that leaks, as at a tile edge",
         hide(s_[0, ..., 0::2], s_[1, ..., 1::2]), prefer_hidden(3), mask="bool B11S",
         **_LONG | {"queries": 1, "keys": 1100}),
    case("padding.leak-at-any-key-full", "3.6", "one hidden key that leaks under a full mask",
         hide(s_[0, ..., 0::2], s_[1, ..., 1::2]), prefer_hidden(3), mask="add B1LS", **_LONG),

    case("mask.polarity", "3.1", "True read as hide, or added as 1", scatter, mask="bool B1LS"),
    case("mask.zeros", "3.2", "an additive 0 read as False", mask="add B1LS"),
    case("mask.zero-one", "3.2", "an additive mask of 0 and 1 read as bool",
         fill(1, s_[..., ::2]), mask="add B1LS"),
    case("mask.bias", "3.2", "a bias that is clamped, scaled or read as bool", bias(),
         mask="add BHLS"),
    case("mask.bias-and-hidden", "3.2", "a bias lost where -inf is present", bias(), scatter,
         mask="add BHLS"),
    case("mask.bias-large", "3.2", "a maximum taken before the bias is added",
         fill(300, s_[..., 2]), mask="add B1LS"),
    case("mask.bias-very-negative", "3.2", "a finite bias taken to hide its key",
         fill(-30_000, s_[...]), fill(-20_000, s_[..., 3]), mask="add B1LS"),
    case("mask.bias-float32", "3.2", "a float32 bias read as the dtype of Q", bias(),
         mask="add32 B1LS"),
    case("mask.lowest-finite-row", "3.7", "NaN from a row of the lowest finite number",
         fill(None, s_[0, :, 2]), offset_values, offset_values, mask="add B1LS"),
    case("mask.lowest-finite-only-key", "3.7", "the lowest finite number taken to hide its key",
         hide(s_[0, :, 2]), fill(None, s_[0, :, 2, 4]), offset_values, mask="add B1LS"),
    case("mask.tiled", "3.3", "a mask indexed by the place within a tile", scatter,
         mask="bool B1LS", batch=1, heads=1, queries=150, head_size=8),
    case("mask.bias-tiled", "3.3", "a bias indexed by the place within a tile", bias(),
         mask="add B1LS", batch=1, heads=1, queries=150, head_size=8),
    *(case(f"mask.bool-{axes}", "3.3", "a mask broadcast along the wrong axes", scatter,
           mask=f"bool {axes}", **_SMALL) for axes in _BROADCASTS if axes.endswith("S")),
    *(case(f"mask.add-{axes}", "3.3", "a bias broadcast along the wrong axes", bias(),
           mask=f"add {axes}", **_SMALL) for axes in ("LS", "11LS", "1H1S", "BH1S", "B11S")),
    *(case(f"mask.last-axis-{axes}", "3.4", "a last axis of 1 padded instead of broadcast",
           mask=f"bool {axes}", **_SMALL) for axes in _BROADCASTS if axes.endswith("1")),
    *(case(f"mask.square-{axes}", "3.3", "batch and heads confused where their sizes agree",
           scatter, mask=f"bool {axes}", batch=3, heads=3, queries=3, head_size=8)
      for axes in ("HLS", "LS", "B1LS", "1HLS", "B11S")),
    *(case(f"mask.short-{kind}", "3.5", "keys past the end of a short mask left visible",
           scatter, mask=f"{kind} B1LM") for kind in ("bool", "add")),
)
