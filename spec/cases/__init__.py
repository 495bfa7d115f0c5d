"""Every case. To add one, declare it in its family's file and run `attncheck golden regen`."""

from ..case import Case
from . import (
    cache,
    causal,
    core,
    empty,
    gradients,
    lengths,
    linear,
    masks,
    numerics,
    positions,
    properties,
    serving,
    terms,
)

_FILES = (
    *(core, causal, masks, empty, positions, cache, lengths, numerics, properties, gradients),
    *(terms, serving, linear),
)
CASES: dict[str, Case] = {case.name: case for file in _FILES for case in file.CASES}
