"""What a model should give, and how far honest rounding can move that."""

from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir

from ...spec.dtypes import FLOAT32_UNIT, Array, Tensors
from .graph import COPYING
from .observe import Gap, Observation, gaps, observe
from .ports import Signature
from .samples import Sample, feed
from .stepper import Arithmetic, exact
from .subject import Subject, quantizes
from .trials import Trial, pooled_roles

SAFETY = 8
"""A bound is this many times the largest change that rounding caused in the model's outputs."""
QUANTIZED_SAFETY = 3
"""Eight-bit noise is known exactly and is large, so it needs less margin and affords less."""
_SUMMING = ("MatMul", "Gemm", "Conv", "Einsum", "Softmax", "Norm", "Attention", "Gelu", "Erf")
# Sums of hundreds of products are off by more than one rounding. A prime period keeps the
# pattern from lining up with any axis.
_JITTER = np.random.default_rng(0).uniform(-1, 1, 8191).astype(np.float32)
_JITTER_UNIT = np.float32(8 * FLOAT32_UNIT)


def jittered(node: ir.Node, array: Array, half: np.dtype[Any] | None) -> Array:
    """As float32 might come out under another order of operations."""
    users = (use for value in node.outputs for use in value.uses())
    if array.size > 1 and any(quantizes(user) and index == 0 for user, index in users):
        return np.array(array + np.resize(_JITTER, array.shape) * (np.ptp(array) / 510))
    if any(word in node.op_type for word in _SUMMING):
        return np.array(array * np.resize(1 + _JITTER * _JITTER_UNIT, array.shape), copy=None)
    return array


def rounded(node: ir.Node, array: Array, half: np.dtype[Any] | None) -> Array:
    """With the half type's precision and float32's range: all the noise, and no overflow."""
    if half is None or node.op_type in COPYING or quantizes(node):
        return jittered(node, array, half)
    dropped = 23 - ml_dtypes.finfo(half).nmant
    bits = array.view(np.uint32) + np.uint32(1 << dropped - 1)
    result = np.asarray(bits & np.uint32(2**32 - (1 << dropped))).view(np.float32)
    return result if np.isfinite(result).all() else np.where(np.isfinite(result), result, array)


class Oracle:
    def __init__(self, model: Subject, signature: Signature) -> None:
        self.model, self.signature = model, signature
        self.safety = QUANTIZED_SAFETY if model.quantized else SAFETY
        self.noisiest = jittered if model.dtype == "float32" else rounded
        self.outputs: Callable[[Sample], Tensors] = lru_cache(3)(self.evaluate)
        self._bounds: dict[tuple[Sample, Arithmetic], dict[str, float]] = {}
        self._seen: dict[Trial, Observation] = {}

    def evaluate(self, sample: Sample, arithmetic: Arithmetic = exact) -> Tensors:
        return self.model.stepper.run(feed(self.signature, sample), arithmetic)

    def observe(self, trial: Trial) -> Observation:
        """The trial as the graph itself gives it, with no runtime's optimisations."""
        if trial not in self._seen and self.twins(trial):
            found = [gap for other in trial.others for gap in self.compare(trial, other)]
            self._seen[trial] = Observation(found)
        elif trial not in self._seen:
            seen = observe(self.signature, trial, self.model.stepper.run, self.outputs)
            self._seen[trial] = Observation(seen.gaps, seen.flaw)
        return self._seen[trial]

    def twins(self, trial: Trial) -> bool:
        """Whether both samples of a pair are to be run in one batch.

        Dynamic quantization takes one scale from a whole tensor, so any change moves every token
        a little. Within one batch the scale is shared, and what still moves is a leak.
        """
        paired = trial.kind in ("padding", "future") and not trial.first.own
        return self.model.quantized and paired and self.signature.varies("batch")

    def pair(self, trial: Trial, other: Sample) -> list[Tensors]:
        """The feeds of a trial's first sample and of another of the same shape."""
        a, b = feed(self.signature, trial.first), feed(self.signature, other)
        if not self.twins(trial):
            return [a, b]
        axes = {port.name: port.axis("batch") for port in self.signature.inputs}
        return [
            {n: x[n] if axis is None else np.concat([x[n], y[n]], axis) for n, axis in axes.items()}
            for x, y in ((a, b), (b, a))
        ]

    def compare(self, trial: Trial, other: Sample) -> list[Gap]:
        a, b = map(self.model.stepper.run, self.pair(trial, other))
        return gaps(
            self.signature, trial.first, a, other, b, pooled_roles(self.signature, trial.kind)
        )

    def strict_bounds(self, trial: Trial) -> dict[str, float]:
        """How far the graph itself may move in a trial."""
        return self.bounds(trial.first, exact if self.twins(trial) else jittered)

    def bounds(self, sample: Sample, arithmetic: Arithmetic) -> dict[str, float]:
        """For each output, the most that real tokens may be off by under this arithmetic."""
        if (sample, arithmetic) not in self._bounds:
            expected, noisy = self.outputs(sample), self.evaluate(sample, arithmetic)
            found = gaps(self.signature, sample, expected, sample, noisy)
            noise = {gap.output: gap.size for gap in found if gap.size < np.inf}
            self._bounds[sample, arithmetic] = {
                name: self.safety * max(noise.get(name, 0), FLOAT32_UNIT * magnitude(array))
                for name, array in expected.items()
            }
        return self._bounds[sample, arithmetic]

    def stored(self, only: Collection[ir.Node] | None = None) -> Arithmetic:
        """Real half-precision storage, in every node or only in some."""
        cast = self.model.stepper.cast

        def store(node: ir.Node, array: Array, half: np.dtype[Any] | None) -> Array:
            if half is None or node.op_type in COPYING:
                return array
            if only is None or node in only:
                return cast(cast(array, half), np.float32)
            return rounded(node, array, half)

        return store


def magnitude(array: Array) -> float:
    """The size of the values, leaving out those of masks."""
    sizes = np.abs(array.astype(np.float32, copy=False))
    return max(float(sizes.max(initial=0, where=(array > -1e4) & (sizes < np.inf))), 1e-30)
