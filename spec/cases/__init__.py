"""Every case. To add one, declare it in its family's file and run `attncheck golden regen`."""

from ..case import Case
from . import cache, causal, core, empty, gradients, lengths, masks, numerics, positions, properties

_FILES = (core, causal, masks, empty, positions, cache, lengths, numerics, properties, gradients)
CASES: dict[str, Case] = {case.name: case for file in _FILES for case in file.CASES}
