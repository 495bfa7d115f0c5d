"""What a model should give, and how far honest rounding can move that."""

from collections.abc import Callable, Collection
from functools import cache, lru_cache, partial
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

Noise = Callable[..., Array]
"""An arithmetic that also takes the number of a `draw`."""
SAFETY = 8
"""A bound is this many times the largest change that rounding caused in the model's outputs."""
QUANTIZED_SAFETY = 3
"""Eight-bit noise is known exactly and is large, so it needs less margin and affords less."""
DRAWS = 5
"""One ill-conditioned token can set the noise, and a single draw may miss it by a factor of 100."""
_FAR_OUT = 100
"""A difference of this many bounds is not worth more draws."""
_SUMMING = ("MatMul", "Gemm", "Conv", "Einsum", "Softmax", "Norm", "Attention", "Gelu", "Erf")
# Sums of hundreds of products are off by more than one rounding.
_JITTER_UNIT = np.float32(8 * FLOAT32_UNIT)


@cache
def _jitter(draw: int) -> Array:
    """A prime period keeps the pattern from lining up with any axis."""
    return np.random.default_rng(draw).uniform(-1, 1, 8191).astype(np.float32)


def _tiled(operation: np.ufunc, array: Array, pattern: Array) -> Array:
    """The array with the pattern repeated along it, and no temporary of the array's size."""
    result = np.array(array, order="C")
    flat, whole = result.reshape(-1), array.size - array.size % pattern.size
    for part in (flat[:whole].reshape(-1, pattern.size), flat[None, whole:]):
        operation(part, pattern[: part.shape[1]], out=part)
    return result


def _half_steps(quantizer: ir.Node, array: Array) -> Array:
    """For each element, the most that rounding to eight bits moves it."""
    if quantizer.op_type != "MatMulNBits":
        return np.broadcast_to(np.ptp(array) / 510, array.shape)
    block, width = quantizer.attributes["block_size"].as_int(), array.shape[-1]
    largest = np.maximum.reduceat(np.abs(array), range(0, width, block), axis=-1)
    return np.repeat(largest / 254, block, axis=-1)[..., :width]


def jittered(node: ir.Node, array: Array, half: np.dtype[Any] | None, draw: int = 0) -> Array:
    """As float32 might come out under another order of operations."""
    users = (use for value in node.outputs for use in value.uses())
    quantizer = next((user for user, index in users if index == 0 and quantizes(user)), None)
    if array.size > 1 and quantizer:
        return array + _tiled(np.multiply, _half_steps(quantizer, array), _jitter(draw))
    if any(word in node.op_type for word in _SUMMING):
        return _tiled(np.multiply, array, 1 + _jitter(draw) * _JITTER_UNIT)
    return array


def rounded(node: ir.Node, array: Array, half: np.dtype[Any] | None, draw: int = 0) -> Array:
    """With the half type's precision and float32's range: all the noise, and no overflow.

    The first draw rounds to nearest. The others round at random, which also keeps exact values.
    """
    if half is None or node.op_type in COPYING or quantizes(node):
        return jittered(node, array, half, draw)
    dropped = 23 - ml_dtypes.finfo(half).nmant
    offsets = (1 + _jitter(draw) * bool(draw)) * (1 << dropped - 1)
    bits = _tiled(np.add, array.view(np.uint32), offsets.astype(np.uint32))
    bits &= np.uint32(2**32 - (1 << dropped))
    result = bits.view(np.float32)
    np.copyto(result, array, where=~np.isfinite(result))
    return result


def _noiseless(node: ir.Node, array: Array, half: np.dtype[Any] | None, draw: int) -> Array:
    return array


class Oracle:
    def __init__(self, model: Subject, signature: Signature) -> None:
        self.model, self.signature = model, signature
        self.safety = QUANTIZED_SAFETY if model.quantized else SAFETY
        self.noisiest = jittered if model.dtype == "float32" else rounded
        self.outputs: Callable[[Sample], Tensors] = lru_cache(3)(self.evaluate)
        self._draws: dict[tuple[Sample, Noise], list[dict[str, float]]] = {}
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

    def strict_bounds(self, trial: Trial, found: Collection[Gap] = ()) -> dict[str, float]:
        """How far the graph itself may move in a trial."""
        return self.bounds(trial.first, _noiseless if self.twins(trial) else jittered, found)

    def bounds(self, sample: Sample, noise: Noise, found: Collection[Gap] = ()) -> dict[str, float]:
        """For each output, the most that real tokens may be off by under this noise.

        The noise is drawn again before it is said not to explain the differences in `found`.
        """
        draws = self._draws.setdefault((sample, noise), [])
        while True:
            if draws:
                bounds = {name: max(draw[name] for draw in draws) for name in draws[0]}
                if len(draws) == DRAWS or not 1 < worst(found, bounds)[0] < _FAR_OUT:
                    return bounds
            draws.append(self._draw(sample, partial(noise, draw=len(draws))))

    def _draw(self, sample: Sample, arithmetic: Arithmetic) -> dict[str, float]:
        expected, noisy = self.outputs(sample), self.evaluate(sample, arithmetic)
        found = gaps(self.signature, sample, expected, sample, noisy)
        noise = {gap.output: gap.size for gap in found if gap.size < np.inf}
        return {
            name: self.safety * max(noise.get(name, 0), FLOAT32_UNIT * magnitude(array))
            for name, array in expected.items()
        }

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


def worst(found: Collection[Gap], bounds: dict[str, float]) -> tuple[float, Gap | None]:
    """The gap that is largest for its bound, after that ratio."""
    gap = max(found, key=lambda gap: gap.size / bounds[gap.output], default=None)
    return (gap.size / bounds[gap.output] if gap else 0.0), gap
