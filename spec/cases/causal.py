"""Causal masks and windows."""

from numpy import s_

from ..case import case
from ..designs import band_with_globals, bias, hide, ramp, scores, shift

_ONE = {"batch": 1, "heads": 1, "head_size": 8}

# fmt: off
CASES = (
    case("causal.square", "4.1", "a diagonal off by one, or the wrong triangle", causal=True,
         tags="static"),
    case("causal.future-wins", "4.1", "a finite fill that later keys overcome",
         scores(ramp(0, 14_000)), causal=True),
    case("causal.future-is-huge", "4.1", "a small weight left on later keys",
         shift("v", 10_000, s_[:, :, -1]), causal=True),
    case("causal.past-is-very-negative", "4.1", "a finite fill that beats the visible keys",
         scores(ramp(-14_000, 0)), causal=True),
    case("causal.one-query", "4.2", "bottom-right alignment without a cache", causal=True,
         queries=1, keys=6),
    case("causal.fewer-queries", "4.2", "bottom-right alignment without a cache", causal=True,
         queries=3, keys=8),
    case("causal.more-queries", "4.2", "early rows emptied by bottom-right alignment",
         causal=True, queries=8, keys=3),
    case("causal.fewer-queries-tiled", "4.2", "tiles skipped by the wrong diagonal", causal=True,
         queries=70, keys=200, **_ONE),
    case("causal.fusable", "4.1", "a fused causal kernel that only common sizes reach",
         causal=True, batch=1, heads=2, queries=32, head_size=64),
    case("causal.with-padding", "4.5", "causality lost when a mask is given too",
         hide(s_[0, ..., 5:], s_[1, ..., 3:]), causal=True, mask="bool B11S", tags="padding"),
    case("causal.with-bias", "4.5", "a bias that replaces the causal mask", bias(), causal=True,
         mask="add B1LS"),
    case("causal.block", "4.1", "causality lost in a whole block", causal=True, block="self"),
    case("causal.block-longer", "4.1", "a causal mask frozen at the exported length", causal=True,
         block="self", batch=1, queries=21),

    *(case(f"window.causal-{length}", "4.3", "a window edge off by one, at about its own length",
           causal=True, window=(4, None), batch=1, queries=length)
      for length in (4, 5, 6, 13)),
    case("window.self-only", "4.3", "a window of zero taken to mean none", window=(0, 0)),
    case("window.symmetric", "4.3", "a window applied on one side only", window=(2, 2)),
    case("window.asymmetric", "4.3", "left and right swapped", window=(3, 1), queries=9),
    case("window.right-only", "4.3", "an unbounded side taken as zero", window=(None, 1)),
    case("window.skips-tiles", "4.3", "a running maximum that starts in a wholly hidden tile",
         causal=True, window=(4, None), queries=300, **_ONE),
    case("window.wide", "4.3", "a window edge rounded to a tile", causal=True, window=(70, None),
         queries=200, **_ONE),
    case("window.with-padding", "4.5", "a window lost when a mask is given too",
         hide(s_[0, ..., 6:], s_[1, ..., 2]), window=(2, 2), mask="bool B11S", tags="padding"),
    case("window.global-first", "4.4", "a global token that is seen but does not see",
         band_with_globals(1, 0), mask="bool LS", queries=9),
    case("window.global-several", "4.4", "global tokens counted twice inside the band",
         band_with_globals(2, 0, 5, 11), mask="add LS", batch=1, queries=12),
    case("window.global-tiled", "4.4", "tiles outside the band skipped though a global is there",
         band_with_globals(8, 0, 140), mask="bool LS", queries=200, **_ONE),
)
