"""A case: a named problem, the clause that it tests, and the mistake that it catches."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .draw import Draw
from .dtypes import PRECISIONS, Array, Precision, Tensors
from .problem import Form, Problem, Sizes


@dataclass
class Draft:
    """A case's inputs in float64, while its designs work on them."""

    form: Form
    sizes: Sizes
    precision: Precision
    draw: Draw
    tensors: Tensors
    """The mask is additive here: 0 shows a key and -inf hides it."""

    def __getitem__(self, name: str) -> Array:
        return self.tensors[name]


Design = Callable[[Draft], None]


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

    @property
    def rows(self) -> Array:
        """The queries whose outputs are stored: all, or in the long tier a spread and the ends."""
        count = self.sizes.queries
        if count <= 2048:
            return np.arange(count)
        ends = np.arange(130)
        return np.unique(np.concatenate([ends, np.arange(0, count, 127), count - 1 - ends]))

    def problem(self, dtype: str, seed: int = 0) -> Problem:
        """The inputs. Goldens use seed 0; other seeds give fresh inputs of the same design."""
        draw = Draw(f"{self.name} {seed}")
        tensors = {}
        for name, axes in self.form.inputs.items():
            shape = [self.sizes.of(axis) for axis in axes]
            tensors[name] = np.zeros(shape) if name == "mask" else draw.bell(*shape)
        if self.form.rope:
            tensors |= _rotation_tables(self.sizes)
        draft = Draft(self.form, self.sizes, PRECISIONS[dtype], draw, tensors)
        for design in self.designs:
            design(draft)
        if self.form.mask == "bool":
            tensors["mask"] = tensors["mask"] == 0
        stored = {
            name: values.astype(np.float32).astype(self.form.input_type(name, dtype))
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


def _rotation_tables(sizes: Sizes) -> Tensors:
    pairs = sizes.of("half_size")
    angles = np.arange(sizes.of("positions"))[:, None] * 100.0 ** (-np.arange(pairs) / pairs)
    return {"cos": np.cos(angles), "sin": np.sin(angles)}


_FORM_FIELDS = {field.name for field in fields(Form)}


def case(name: str, clause: str, catches: str, /, *designs: Design, **settings: Any) -> Case:
    """Declare a case.

    Settings are the fields of Form and Sizes, `relation`, `tags` (separated by spaces), and
    `mask` with its axes, as in "bool B11S".
    """
    tags, relation = settings.pop("tags", ""), settings.pop("relation", "")
    kind, _, axes = settings.pop("mask", "").partition(" ")
    chosen = {key: value for key, value in settings.items() if key in _FORM_FIELDS}
    form = Form(**{"mask": kind, "mask_axes": axes, **chosen})
    given = {"batch": 2, "heads": 2 if form.block else 3, "queries": 7, "past": 0, "head_size": 16}
    given |= {key: value for key, value in settings.items() if key not in _FORM_FIELDS}
    like = {"kv_heads": "heads", "keys": "queries", "value_size": "head_size"}
    sizes = Sizes(**{**{key: given[other] for key, other in like.items()}, **given})
    implied = {"causal": form.causal, "block": form.block, "cache": form.cache, "grad": form.grad}
    names = [name.partition(".")[0], *tags.split(), *(tag for tag, on in implied.items() if on)]
    return Case(name, clause, catches, tuple(dict.fromkeys(names)), form, sizes, designs, relation)
