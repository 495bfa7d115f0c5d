"""What a graph itself gives, with no runtime's optimisations, and within what tolerance."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ....spec.dtypes import Array, Tensors
from ..interface.signature import Input, Signature
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample
from ..scenarios.trial import Trial
from .failures import NodeFailed
from .flaws import Flaw, first_flaw, refusal
from .gaps import Answer, Gap, gaps
from .noise import Noise, amplified, jittered, noiseless, rounded
from .observation import Observation, agreement_gaps, observe, remembering, steady_in
from .sensitivity import Sensitivity
from .stepper import Arithmetic, Stepper, exact
from .tolerance import Allowance, Tolerance

SAFETY = 8
"""A bound is this many times the largest change that rounding caused."""
QUANTIZED_SAFETY = 3
"""Eight-bit noise is known exactly and is large, so it needs less margin and affords less."""


class Oracle:
    def __init__(self, stepper: Stepper, signature: Signature) -> None:
        self.stepper, self.network, self.signature = stepper, stepper.network, signature
        self.safety = QUANTIZED_SAFETY if self.network.is_quantized else SAFETY
        self._allowance = Allowance() if self.network.is_quantized else None
        self.is_half = self.network.dtype != "float32"
        self.noise: Noise = rounded if self.is_half else jittered
        """That of the types in which the graph is stored."""
        self.outputs = remembering(self.evaluate)
        self.observe: Callable[[Trial], Observation] = cache(self._observe)
        self._as_a_runtime_would = cache(self._observe_plainly)
        self.sensitivity = cache(self._sensitivity)

    def evaluate(self, sample: Sample, arithmetic: Arithmetic = exact) -> Tensors:
        return self.stepper.run(feed(self.signature, sample), arithmetic)

    def flaw_in(self, trial: Trial) -> Flaw | None:
        return self._as_a_runtime_would(trial).flaw

    def tolerance(self, sample: Sample) -> Tolerance:
        """For a runtime."""
        return Tolerance(self.sensitivity(sample, self.noise), allowance=self._allowance)

    def strict_tolerance(self, trial: Trial) -> Tolerance:
        """For the graph itself, in float32, so that the noise of a half type hides no fault."""
        if trial.kind in ("shifted", "resumed"):  # Other positions meet other roundings in a table.
            return self.tolerance(trial.first)
        if self.shares_a_batch(trial):
            return Tolerance(self.sensitivity(trial.first, noiseless))
        return Tolerance(self.sensitivity(trial.first, jittered), allowance=self._allowance)

    def emulate(self, sample: Sample, arithmetic: Arithmetic) -> Observation:
        """How the outputs under this arithmetic differ from the exact ones."""
        try:
            outputs = self.evaluate(sample, arithmetic)
        except NodeFailed as error:
            return Observation(flaw=refusal(sample, error))
        if flaw := first_flaw(self.signature, Answer(sample, outputs)):
            return Observation(flaw=flaw)
        return Observation(agreement_gaps(self.signature, sample, self.outputs(sample), outputs))

    def shares_a_batch(self, trial: Trial) -> bool:
        """Whether both samples of a pair are to be run in one batch.

        Dynamic quantization takes one scale from a whole tensor, so any change moves every token
        a little. Within one batch the scale is shared, and what still moves is a leak.
        """
        is_pair = trial.kind in ("padding", "future") and not trial.first.own
        return self.network.is_quantized and is_pair and self.signature.varies("batch")

    def pair(self, trial: Trial, other: Sample) -> tuple[Tensors, Tensors]:
        """The feeds of a trial's first sample and of another of the same shape."""
        first, second = feed(self.signature, trial.first), feed(self.signature, other)
        if not self.shares_a_batch(trial):
            return first, second
        return self._stacked(first, second), self._stacked(second, first)

    def gaps_in_pair(self, trial: Trial, other: Sample) -> list[Gap]:
        first, second = map(self.stepper.run, self.pair(trial, other))
        ports = steady_in(self.signature, trial, other)
        return gaps(ports, Answer(trial.first, first), Answer(other, second))

    def _stacked(self, top: Tensors, bottom: Tensors) -> Tensors:
        def joined(port: Input) -> Array:
            axis, name = port.index_of("batch"), port.name
            return top[name] if axis is None else np.concat([top[name], bottom[name]], axis)

        return {port.name: joined(port) for port in self.signature.inputs}

    def _observe(self, trial: Trial) -> Observation:
        if not self.shares_a_batch(trial):
            return self._as_a_runtime_would(trial)
        try:
            return Observation([g for s in trial.others for g in self.gaps_in_pair(trial, s)])
        except NodeFailed as error:
            return Observation(flaw=refusal(trial.first, error))

    def _observe_plainly(self, trial: Trial) -> Observation:
        seen = observe(self.signature, trial, self.stepper.run, self.outputs)
        return replace(seen, outputs={})

    def _sensitivity(self, sample: Sample, noise: Noise, safety: int | None = None) -> Sensitivity:
        def disturbed(draw: int, gain: float) -> Tensors:
            return self.evaluate(sample, amplified(noise, draw, gain))

        exactly = partial(self.outputs, sample)
        return Sensitivity(self.signature, sample, exactly, disturbed, safety or self.safety)
