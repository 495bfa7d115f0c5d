"""1.6: a kernel that is right on dense inputs must be right on views of other memory too."""

import random
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...spec.artefacts import Layouts
from ...spec.problem import Problem

FAR_STRIDES = "far-strides"
"""The relation of the cases whose batch items lie 2^31 elements apart."""
KINDS = {
    "packed": "is laid out token by token",
    "fused": "is part of one fused QKV buffer",
    "slice": "is a slice of a larger buffer",
    "offset": "starts at an odd offset",
    "strided": "has a strided last axis",
    "transposed": "has its last two axes transposed",
    "broadcast": "has a stride of 0",
    "far": "has a stride past 2^31",
}
_OPERANDS = {"q": "Q", "k": "K", "v": "V", "mask": "the mask", "grad_out": "the output's gradient"}
_OF_ANY_OPERAND = ("packed", "slice", "offset", "strided", "transposed", "broadcast")


def layouts_to_try(case: str, relation: str, operands: list[str]) -> Iterator[Layouts]:
    """One operand on its own, and then all at once. The case's name decides which."""
    operands = [name for name in operands if name in _OPERANDS]
    if relation == FAR_STRIDES:
        yield from (((name, "far"),) for name in operands)
        return
    chance = random.Random(case)
    alone = "grad_out" if "grad_out" in operands else chance.choice(operands)
    yield ((alone, chance.choice(_OF_ANY_OPERAND)),)
    together = chance.choice(("packed", "fused", "slice", "each its own"))
    if together == "each its own":
        yield tuple((name, chance.choice(_OF_ANY_OPERAND[:-1])) for name in operands)
    else:
        yield tuple((name, together) for name in "qkv")


def fit_for(problem: Problem, layouts: Layouts) -> Problem:
    """A stride of 0 needs an operand that repeats itself. Any other layout needs nothing."""
    repeated = {}
    for name in (name for name, kind in layouts if kind == "broadcast" and name != "mask"):
        for part in {"k": ("k", "past_key"), "v": ("v", "past_value")}.get(name, (name,)):
            if (array := problem.tensors.get(part)) is not None:
                # The gradient of a sum repeats one number.
                first = array[:1, :1, :1, :1] if name == "grad_out" else array[:1, :1]
                repeated[part] = np.broadcast_to(first, array.shape).copy()
    return replace(problem, tensors=problem.tensors | repeated) if repeated else problem


def in_words(layouts: Layouts) -> str:
    return " and ".join(f"{_OPERANDS[name]} {KINDS[kind]}" for name, kind in layouts)


def spelt(layouts: Layouts) -> str:
    """For a result's `ran`."""
    return " ".join(f"{name}:{kind}" for name, kind in layouts)


def parsed(text: str) -> Layouts:
    parts = (word.partition(":") for word in text.split())
    return tuple((name, kind) for name, _, kind in parts)
