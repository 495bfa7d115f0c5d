"""A known wrong variant: the reference with one step done another way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...spec.dtypes import Array, Tensors
from ..backward import Gradients
from ..forward import Attention

TILES = (64, 16, 32, 128, 256)
Fit = Callable[[Attention, Array], Iterable[Any]]


@dataclass(frozen=True)
class Fault:
    name: str
    clause: str
    symptom: str
    remedy: str
    change: Callable[[Any, Any], None]
    """Assigns steps of an Attention, or of Gradients if `backward`, given one of the settings."""
    when: Callable[[Attention], object] = lambda a: True
    """Whether the fault can matter to a problem. It must not evaluate any step."""
    settings: tuple[Any, ...] = (None,)
    """The usual ways to have the fault, such as tile sizes. The first is the typical one."""
    fit: Fit | None = None
    """Estimates settings from a correct Attention and the wrong output."""
    backward: bool = False
    rough: bool = False
    """The fault is in the rounding, so its effect can be predicted only roughly."""
    recognisable: bool = True
    """False where the effect is random, so that no output can be shown to come from it."""

    of_linear: bool = False
    """It changes a Recurrence, and no other fault does."""

    def can_matter(self, a: Attention) -> bool:
        return self.of_linear == bool(a.form.rule) and bool(self.when(a))

    def outputs(self, fresh: Attention, setting: Any) -> Tensors:
        """What an implementation with this fault returns. `fresh` is used up."""
        with np.errstate(all="ignore"):
            gradients = Gradients(fresh) if fresh.form.grad else None
            self.change(gradients if self.backward else fresh, setting)
            return {
                name: getattr(gradients if output.source == "backward" else fresh, name)
                for name, output in fresh.form.outputs.items()
            }


def assign(**steps: Callable[[Any, Any], Any]) -> Callable[[Any, Any], None]:
    """A change that gives these steps new values, each from the computation and the setting."""

    def change(target: Any, setting: Any) -> None:
        for step, value in steps.items():
            setattr(target, step, value(target, setting))

    return change


def keys(a: Attention) -> Array:
    return np.arange(a.sizes.total)


def empty_rows(a: Attention) -> Array:
    return np.asarray(~a.visible.any(axis=-1, keepdims=True))


def hides(a: Attention) -> bool:
    return bool(a.form.mask or a.form.causal or a.form.window or a.form.cache == "static")


def longer_than(count: int) -> Callable[[Attention], bool]:
    return lambda a: a.sizes.total > count
