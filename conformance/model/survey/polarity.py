"""Which value of each mask hides a token."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ....spec.dtypes import Array
from ..evaluate.anatomy import anatomies
from ..evaluate.stepper import Stepper
from ..interface import names
from ..interface.signature import MASKS, Input, Role, Signature
from ..scenarios.samples import real_tokens, unpadded


def with_polarity(stepper: Stepper, signature: Signature, settled: Collection[str]) -> Signature:
    """Each mask in the convention under which the most sites hide the keys that it should hide."""
    masks = [index for index, port in enumerate(signature.inputs) if port.role in MASKS]
    # One mask in the wrong convention can hide every key, and so spoil the test of another.
    rounds = 2 if len(masks) > 1 else 1
    for index in masks * rounds:
        roles = _conventions(signature.inputs[index])
        if signature.inputs[index].name in settled or len(roles) == 1:
            continue
        options = [_with_role(signature, index, role) for role in roles]
        signature = max(options, key=lambda each: _sites_obeying(stepper, each, each.inputs[index]))
    return signature


def _conventions(mask: Input) -> list[Role]:
    """The likeliest first."""
    roles = [role for role in MASKS if mask.is_float or role != "additive-mask"]
    if names.ONE_IS_REAL.found_in(mask.name):  # So an inverted one is a fault.
        roles.remove("hide-mask")
    elif names.ONE_IS_LIKELY_HIDDEN.found_in(mask.name):
        roles.reverse()
    return roles


def _with_role(signature: Signature, index: int, role: Role) -> Signature:
    inputs = list(signature.inputs)
    inputs[index] = replace(inputs[index], role=role)
    return replace(signature, inputs=tuple(inputs))


def _sites_obeying(stepper: Stepper, signature: Signature, mask: Input) -> int:
    usual = unpadded(signature)
    if mask not in signature.padders(mask.side):
        found = anatomies(stepper, signature, replace(usual, triangular=True))
        return sum(_hides_the_future(each.hiding.hidden) for each in found.values())
    batch, length = usual.real[mask.side].shape
    real = real_tokens("holes" if length > 2 else "right", 1, length)
    found = anatomies(stepper, signature, usual.padded(mask.side, real[[0] * batch]))
    return sum(_hides_just(each.hiding.hidden, ~real[0]) for each in found.values())


def _hides_the_future(hidden: Array) -> bool:
    return hidden.ndim > 1 and bool(hidden[..., 0, -1].all()) and not hidden[..., -1, 0].any()


def _hides_just(hidden: Array, padding: Array) -> bool:
    rows = hidden.reshape(-1, np.atleast_1d(hidden).shape[-1])
    return np.array_equal(rows[:, : len(padding)].all(axis=0), padding)
