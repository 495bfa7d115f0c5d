"""Whether a file holds the original's weights at all."""

from collections.abc import Iterable

import numpy as np

from ....spec.dtypes import Array

_LEAST_ELEMENTS = 256
_LEAST_SHARE = 0.25
"""Of the file's matrices. An exporter folds or rescales a few, and never most."""


def has_other_weights(in_file: Iterable[Array], in_original: Iterable[Array]) -> bool:
    """A matrix is known by its two extremes, which survive transposing and joining."""
    ours, theirs = _extremes(in_file), np.array(_extremes(in_original), np.float32)
    if len(ours) < 2 or not len(theirs):
        return False
    found = sum(bool(np.isin(pair, theirs.astype(pair.dtype)).all()) for pair in ours)
    return found < _LEAST_SHARE * len(ours)


def _extremes(matrices: Iterable[Array]) -> list[Array]:
    pairs = (np.array([m.min(), m.max()], m.dtype) for m in matrices if m.size >= _LEAST_ELEMENTS)
    # Masks and tables of sines are no weights.
    return [pair for pair in pairs if pair[0] < 0 < pair[1] and pair[1] != 1]
