"""A case: a named problem, the clause that it tests, and the mistake that it catches."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .draw import Draw, QuickDraw
from .dtypes import PRECISIONS, Array, Precision, Tensors
from .problem import Form, Problem, Sizes


@dataclass
class Draft:
    """A case's inputs before they are rounded to the dtype, while its designs work on them."""

    form: Form
    sizes: Sizes
    precision: Precision
    draw: Draw
    tensors: Tensors
    """The mask is additive here: 0 shows a key and -inf hides it."""

    def __getitem__(self, name: str) -> Array:
        return self.tensors[name]


Design = Callable[[Draft], None]
_TILE_EDGES = (1, 15, 16, 31, 32, 63, 64, 127, 128)


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    """`family.what`. It is part of check ids, so it never changes."""
    clause: str
    catches: str
    tags: tuple[str, ...]
    form: Form
    sizes: Sizes
    designs: tuple[Design, ...] = ()
    relation: str = ""
    """A property to check on the runtime itself, once the outputs are right."""
    since: int = 1
    """The version of the spec that brought it."""
    judges_few_rows: bool = False
    draws_quickly: bool = False

    @property
    def rows(self) -> Array:
        """The queries whose values are judged: all, or a spread and the edges of tiles."""
        count = self.sizes.queries
        if self.judges_few_rows and count > 2 * len(_TILE_EDGES):
            spread = np.linspace(0, count - 1, 5).astype(int)
            return np.unique([*spread, count - 2, *(row for row in _TILE_EDGES if row < count)])
        if count <= 2048:
            return np.arange(count)
        ends = np.arange(130)
        return np.unique(np.concatenate([ends, np.arange(0, count, 127), count - 1 - ends]))

    def problem(self, dtype: str, seed: int = 0) -> Problem:
        """The inputs. Goldens use seed 0; other seeds give fresh inputs of the same design."""
        draw = (QuickDraw if self.draws_quickly else Draw)(f"{self.name} {seed}")
        tensors = {}
        for name, axes in self.form.inputs.items():
            shape = [self.sizes.of(axis) for axis in axes]
            tensors[name] = np.zeros(shape) if name == "mask" else draw.bell(*shape)
        if self.form.rope:
            tensors |= _rotation_tables(*tensors["cos"].shape)
        draft = Draft(self.form, self.sizes, PRECISIONS[dtype], draw, tensors)
        for design in self.designs:
            design(draft)
        if self.form.mask == "bool":
            tensors["mask"] = tensors["mask"] == 0
        stored = {
            name: np.asarray(values, np.float32).astype(
                self.form.input_type(name, dtype), copy=False
            )
            for name, values in tensors.items()
        }
        if self.form.block:
            stored |= block_parameters(self.sizes.of("width"), dtype)
        return Problem(self.form, self.sizes, dtype, stored)


def block_parameters(width: int, dtype: str) -> Tensors:
    """2.3: blocks of one width share their parameters, so that they can share a graph."""
    draw, precision = Draw(f"parameters {width}"), PRECISIONS[dtype]
    parameters = {}
    for name in "qkvo":
        parameters[f"w{name}"] = precision.round(draw.bell(width, width) / math.sqrt(width))
        parameters[f"b{name}"] = precision.round(draw.bell(width) / 2)
    return parameters


def _rotation_tables(positions: int, pairs: int) -> Tensors:
    angles = np.arange(positions)[:, None] * 100.0 ** (-np.arange(pairs) / pairs)
    return {"cos": np.cos(angles), "sin": np.sin(angles)}


_FORM_FIELDS = {field.name for field in fields(Form)}


def family_tags(form: Form) -> list[str]:
    has = {"paged": form.page, "linear": form.rule or form.performer} | {
        tag: getattr(form, tag) for tag in ("grad", "sinks", "lse", "ragged", "quantised")
    }
    return [tag for tag, is_so in has.items() if is_so]


def case(name: str, clause: str, catches: str, /, *designs: Design, **settings: Any) -> Case:
    """Declare a case.

    Settings are the fields of Form and Sizes, `relation`, `since`, `tags` (separated by spaces),
    and `mask` with its axes, as in "bool B11S".
    """
    tags, relation = settings.pop("tags", ""), settings.pop("relation", "")
    since = settings.pop("since", 1)
    kind, _, axes = settings.pop("mask", "").partition(" ")
    chosen = {key: value for key, value in settings.items() if key in _FORM_FIELDS}
    form = Form(**{"mask": kind, "mask_axes": axes, **chosen})
    given = {"batch": 2, "heads": 2 if form.block else 3, "queries": 7, "past": 0, "head_size": 16}
    given |= {key: value for key, value in settings.items() if key not in _FORM_FIELDS}
    like = {"kv_heads": "heads", "keys": "queries", "value_size": "head_size"}
    sizes = Sizes(**{**{key: given[other] for key, other in like.items()}, **given})
    implied = [tag for tag in ("causal", "block", "cache") if getattr(form, tag)]
    names = [name.partition(".")[0], *tags.split(), *implied, *family_tags(form)]
    return Case(
        name, clause, catches, tuple(dict.fromkeys(names)), form, sizes, designs, relation, since
    )
