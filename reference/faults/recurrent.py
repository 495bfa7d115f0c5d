"""Faults of linear attention and of Performer."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...spec.dtypes import Array, numpy_type
from ..forward import Attention
from ..linear import Recurrence
from .fault import TILES, Fault, assign

_Linear = partial(Fault, of_linear=True)


def _is_gated(a: Attention) -> bool:
    return "gated" in a.form.rule


def _is_delta(a: Attention) -> bool:
    return "delta" in a.form.rule


def _without_past(a: Recurrence, _: None) -> None:
    a.inputs = a.inputs | {"past_state": 0 * a.inputs["past_state"]}


def _forgetting(a: Recurrence, chunk: int) -> Callable[[Array, int], Array]:
    carried = a.carried
    return lambda state, token: carried(state, token) * (token == 0 or token % chunk > 0)


def _in_half(a: Recurrence, _: None) -> Callable[[Array, int], Array]:
    carried, half = a.carried, "bfloat16" if a.problem.dtype == "bfloat16" else "float16"
    return lambda state, token: carried(state.astype(numpy_type(half)).astype(float), token)


def _recalling_undecayed(a: Recurrence, _: None) -> Callable[[Array, Array, Array], Array]:
    recalled = a.recalled
    return lambda decayed, undecayed, key: recalled(undecayed, undecayed, key)


def _without_norm(a: Attention, _: None) -> Callable[[Array], Array]:
    return lambda x: x * a.scale**0.5 @ a.inputs["features"].T


# fmt: off
FAULTS = (
    _Linear("state-ignored", "10.1", "the past state is ignored", "start from the given state",
            _without_past),
    _Linear("state-lost-between-chunks", "10.2", "the state is not carried from chunk to chunk",
            "start each chunk from the last one's state", assign(carried=_forgetting),
            lambda a: a.sizes.keys > 16, TILES),
    _Linear("state-read-before-update", "10.1", "a query reads the state before its own token",
            "update the state first",
            assign(states=lambda a, _: np.stack([step.before for step in a.steps], axis=2))),
    _Linear("state-in-half", "10.2", "the state is carried in half precision",
            "keep the state in float32, and round it once at the end", assign(carried=_in_half),
            rough=True),
    _Linear("decay-ignored", "10.1", "the state does not decay", "multiply it by exp(decay)",
            assign(decays=lambda a, _: 1 + 0 * a.decays), _is_gated),
    _Linear("decay-of-first-feature", "10.1", "a head's state decays by its first feature's gate",
            "give each row of the state its own decay",
            assign(decays=lambda a, _: a.decays[..., :1]), lambda a: a.form.decay_by_feature),
    _Linear("rate-ignored", "10.1", "beta is ignored", "multiply what is written by beta",
            assign(rates=lambda a, _: 1 + 0 * a.rates), _is_delta),
    _Linear("recall-missing", "10.1", "the delta rule does not subtract what the state holds",
            "write the value less the state's answer for the key",
            assign(recalled=lambda a, _: lambda *states_and_key: 0.0), _is_delta),
    _Linear("recall-before-decay", "10.1", "the delta rule asks the state before it has decayed",
            "decay the state first", assign(recalled=_recalling_undecayed),
            lambda a: a.form.rule == "gated_delta"),
    _Linear("output-unscaled", "10.1", "the scale is not applied",
            "multiply the output by the scale, 1/sqrt(head size) by default",
            assign(scale=lambda a, _: 1.0)),
    Fault("features-without-norm", "10.3", "the random features lack the term of the squared norm",
          "subtract half the token's squared length before exp", assign(exponents=_without_norm),
          lambda a: a.form.performer),
)
