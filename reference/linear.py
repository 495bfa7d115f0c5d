"""Linear attention (SPEC.md, section 10) in float64, token by token."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..spec.dtypes import Array, Tensors
from ..spec.problem import Problem
from .forward import Attention


class Step(NamedTuple):
    before: Array
    """The state once it has decayed."""
    written: Array
    """What the key is multiplied by and added to it."""
    state: Array


class Recurrence(Attention):
    """A state has the axes batch, KV head, feature of K and feature of V."""

    @cached_property
    def decays(self) -> Array:
        """For each token, the factor of each row of the state."""
        return np.asarray(np.exp(self.inputs.get("decay", 0 * self.inputs["k"])))

    @cached_property
    def rates(self) -> Array:
        return self.inputs.get("beta", np.ones_like(self.inputs["k"][..., :1]))

    def carried(self, state: Array, token: int) -> Array:
        return np.asarray(state * self.decays[:, :, token, :, None])

    def recalled(self, decayed: Array, undecayed: Array, key: Array) -> Array:
        """10.1: the delta rules write only what the state does not yet give for this key."""
        return np.asarray(np.vecdot(decayed.mT, key[..., None, :]) * ("delta" in self.form.rule))

    @cached_property
    def steps(self) -> list[Step]:
        return list(self._steps())

    def _steps(self) -> Iterator[Step]:
        state = self.inputs["past_state"]
        for token in range(self.sizes.keys):
            key, value = self.inputs["k"][:, :, token], self.inputs["v"][:, :, token]
            before = self.carried(state, token)
            written = self.rates[:, :, token] * (value - self.recalled(before, state, key))
            state = before + key[..., None] * written[..., None, :]
            yield Step(before, written, state)

    @cached_property
    def states(self) -> Array:
        """The one that each query reads, along a third axis."""
        return np.stack([step.state for step in self.steps], axis=2)

    def read(self, queries: Array, states: Array) -> Array:
        by_head = self.shared(states[:, :, self.rows])
        return np.asarray(np.vecdot(by_head.mT, queries[..., None, :]))

    @cached_property
    def out(self) -> Array:
        return self.scale * self.read(self.q, self.states)

    @cached_property
    def present_state(self) -> Array:
        return self.steps[-1].state


def computation(
    problem: Problem, rows: Array | None = None, inputs: Tensors | None = None
) -> Attention:
    return (Recurrence if problem.form.rule else Attention)(problem, rows, inputs)
