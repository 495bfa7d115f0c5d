"""Outputs against a golden. Whether there is a mismatch decides the status; nothing else does."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...spec.dtypes import Array, Tensors
from ...spec.store import Golden
from ..results.result import Damage

RATIO_CEILING = 1e30
"""Reported where only an exact value is allowed, so that the ratio stays a JSON number."""
_LEAST_BOUND = 1e-200
"""Stands for a bound of zero in a division. Any bound that is not zero is far above it."""
Index = tuple[Any, ...]


@dataclass(frozen=True)
class Mismatch:
    kind: Literal["missing-output", "wrong-shape", "wrong-dtype", "not-finite", "wrong-values"]
    detail: str
    ratio: float | None = None
    output: str = ""
    index: Index = ()
    """Of the worst element, among the stored rows."""

    @property
    def in_values(self) -> bool:
        return self.kind in ("not-finite", "wrong-values")


def compare(
    golden: Golden, names: Iterable[str], outputs: Tensors
) -> tuple[float, Mismatch | None]:
    """The worst ratio and the mismatch, for the outputs with these names. Shapes come first."""
    for name in names:
        if name not in outputs:
            return np.inf, Mismatch("missing-output", f"there is no output named {name}")
        got, shape = outputs[name].shape, golden.full_shape(name)
        if got != shape:
            return np.inf, Mismatch("wrong-shape", f"{name} has shape {got}, expected {shape}")
    ratio, mismatch = values(golden, outputs)
    for name, output in outputs.items():
        if output.dtype != (dtype := golden.outputs[name].storage(golden.problem.dtype)):
            detail = f"{name} is {output.dtype}, expected {dtype}"
            if mismatch:
                detail += f"\nits values are wrong too: {mismatch.detail}"
            return ratio, Mismatch("wrong-dtype", detail, min(ratio, RATIO_CEILING))
    return ratio, mismatch


def ratios(golden: Golden, name: str, got: Array) -> Array:
    """Error over bound, for the stored rows. It is NaN or infinite where the output wrongly is."""
    expected = golden.expected[name]
    with np.errstate(all="ignore"):
        over: Array = abs(got - expected) / (golden.bound[name] + _LEAST_BOUND)
    return over if golden.outputs[name].finite else np.where(got == expected, 0.0, over)


def values(golden: Golden, outputs: Tensors) -> tuple[float, Mismatch | None]:
    """The worst ratio over outputs of the right shape, and the mismatch if it is above 1."""
    worst, found = 0.0, None
    for name, whole in outputs.items():
        got = golden.stored_rows(name, whole).astype(np.float64)
        over = ratios(golden, name, got)
        ratio = float(over.max(initial=0))
        # A finite ratio vouches for the rows that it covers, which saves a pass over most outputs.
        all_finite = ratio < np.inf and got.shape == whole.shape
        if not all_finite and (broken := _broken(golden, name, whole)).any():
            return np.inf, _not_finite(name, whole, broken, _worst_index(over))
        ratio = min(ratio, RATIO_CEILING)
        if ratio > max(worst, 1):
            found = _wrong_value(golden, name, got, ratio, _worst_index(over))
        worst = max(worst, ratio)
    return worst, found


def damage(golden: Golden, outputs: Tensors) -> Damage:
    """Over every output, so that a fault in one cannot hide a worse one in another."""
    error = wrong = not_finite = 0.0
    for name, whole in outputs.items():
        if not whole.size:
            continue
        not_finite += _broken(golden, name, whole).mean()
        if whole.shape != golden.full_shape(name):
            continue
        got = golden.stored_rows(name, whole).astype(np.float64)
        past_bound = ~(ratios(golden, name, got) <= 1)
        wrong += past_bound.mean()
        errors = abs(got[past_bound] - golden.expected[name][past_bound])
        error = max(error, errors[np.isfinite(errors)].max(initial=0))
    count = max(len(outputs), 1)
    return Damage(float(min(error, RATIO_CEILING)), float(wrong / count), float(not_finite / count))


def _broken(golden: Golden, name: str, whole: Array) -> Array:
    """Where an output holds what it never may."""
    return np.asarray(~np.isfinite(whole) if golden.outputs[name].finite else np.isnan(whole))


def _worst_index(over: Array) -> Index:
    return tuple(np.unravel_index(over.argmax(), over.shape))


def _not_finite(name: str, whole: Array, broken: Array, stored_index: Index) -> Mismatch:
    first = tuple(int(i) for i in np.argwhere(broken)[0])
    counted = f"{int(broken.sum())} of {whole.size} elements are not finite"
    detail = f"{name}{list(first)}: got {whole[first]}; {counted}"
    return Mismatch("not-finite", detail, None, name, stored_index)


def _wrong_value(golden: Golden, name: str, got: Array, ratio: float, index: Index) -> Mismatch:
    expected, bound = golden.expected[name][index], golden.bound[name][index]
    allowed = f"{ratio:.3g} times the bound {bound:.3g}" if bound else "it must be exact"
    where = f"{name}{golden.place(name, index)}"
    detail = f"{where}: got {got[index]:.7g}, expected {expected:.7g}; {allowed}"
    return Mismatch("wrong-values", detail, ratio, name, index)
