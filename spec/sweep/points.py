"""One case of the sweep. Its name says all about it, so any neighbour has a name too."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

from ..case import Case, family_tags
from ..problem import Form, Sizes
from ..shapes import Shape
from . import inputs

PREFIX = "sweep."
VIEWS = "views"
"""The relation of the cases that a kernel is also given as views of other memory."""
GIVEN_SCALE = 0.7
"""Neither it nor its square is near the default of any head size."""

HIDINGS: dict[str, tuple[Form, str]] = {
    "open": (Form(), "no mask"),
    "causal": (Form(causal=True), "is_causal"),
    "past": (Form(causal=True, cache="past"), "causality after a past"),
    "static": (Form(causal=True, cache="static"), "a static cache"),
    "padding": (Form(mask="bool", mask_axes="B11S"), "a padding mask"),
    "holes": (Form(mask="bool", mask_axes="B1LS"), "a full bool mask"),
    "bias": (Form(mask="add", mask_axes="BHLS"), "an additive mask"),
}
"""The ways to hide keys, each with the words for it."""
DESIGNED_HIDINGS = tuple(HIDINGS)
_ENDS = Form(causal=True, ends_aligned=True)
_STATIC = HIDINGS["static"][0]
# These stand in for the masks where a route has none.
HIDINGS |= {
    "ends": (_ENDS, "causality with the ends aligned"),
    "window": (replace(_ENDS, window=(20, None)), "a causal window"),
    "band": (replace(_ENDS, causal=False, window=(70, 9)), "a window on both sides"),
    "softcap": (replace(_ENDS, softcap=50.0), "a softcap"),
    "alibi": (replace(_ENDS, causal=False, alibi=True), "ALiBi"),
    "sinks": (replace(_ENDS, sinks=True), "sinks"),
    "lse": (replace(_ENDS, lse=True), "the log-sum-exp"),
    "ragged": (replace(_STATIC, ragged=True), "a ragged batch"),
    "paged": (replace(_STATIC, page=256), "a paged cache"),
}

_NAME = re.compile(rf"{re.escape(PREFIX)}(.+)-({'|'.join(HIDINGS)})(-scaled)?(-grad)?")


@dataclass(frozen=True)
class Point:
    shape: Shape
    hiding: str
    is_scaled: bool
    has_gradients: bool = False

    @classmethod
    def named(cls, name: str) -> Self:
        """It raises ValueError for any other name."""
        if not (found := _NAME.fullmatch(name)):
            raise ValueError(name)
        point = cls(Shape.parse(found[1]), found[2], bool(found[3]), bool(found[4]))
        if not point.is_possible:
            raise ValueError(name)
        return point

    @property
    def name(self) -> str:
        flags = ("-scaled" if self.is_scaled else "") + ("-grad" if self.has_gradients else "")
        return f"{PREFIX}{self.shape}-{self.hiding}{flags}"

    @property
    def is_possible(self) -> bool:
        has_cache = self.hiding in ("past", "static", "paged")
        if self.has_gradients and self.hiding in ("softcap", "lse"):
            return False
        if has_cache and (self.has_gradients or self.shape.queries > self.shape.keys):
            return False
        return self.shape.head_size >= inputs.LEAST_HEAD_SIZE

    def with_sizes(self, **sizes: Any) -> "Point":
        return replace(self, shape=replace(self.shape, **sizes))

    def case(self) -> Case:
        scale = GIVEN_SCALE if self.is_scaled else None
        form = replace(HIDINGS[self.hiding][0], scale=scale, grad=self.has_gradients)
        shape = self.shape
        past = shape.keys - shape.queries if form.cache == "past" else 0
        return Case(
            self.name,
            clause="8.2" if form.grad else "9.3",
            catches="a fault on the path that a kernel takes at these sizes",
            tags=("sweep", *family_tags(form)),
            form=form,
            sizes=Sizes(**vars(shape) | {"keys": shape.keys - past, "past": past}),
            designs=(inputs.hard_rows, inputs.telling_values, inputs.hiding),
            relation=VIEWS,
            since=2,
            judges_few_rows=not form.grad,
            draws_quickly=True,
        )
