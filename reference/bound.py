"""How far the arithmetic of SPEC.md section 9 can move each output. docs/tolerances.md derives it.

Names ending in `_var` are sums of squared worst-case roundings, one for each that may occur.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..spec.dtypes import FLOAT32_UNIT, Array, Tensors
from ..spec.problem import Problem
from .backward import Gradients
from .forward import Attention, join_heads, split_heads
from .linear import Recurrence
from .linear_bound import linear_bounds
from .units import DRIFT_UNIT, EXP_UNIT, SAFETY, SCALE_ROUNDINGS, SUM_UNIT, TERMS_AT_ONCE


def expected_and_bound(problem: Problem, rows: Array | None = None) -> tuple[Tensors, Tensors]:
    """The exact outputs at these rows of queries, and the error allowed in each element."""
    if problem.form.rule:
        recurrence = Recurrence(problem, rows)
        bounds = linear_bounds(recurrence)
        return {name: getattr(recurrence, name) for name in bounds}, bounds
    return with_bound(Attention(problem, rows))


def with_bound(whole: Attention) -> tuple[Tensors, Tensors]:
    operands = _operands(whole)
    by_row = [output for output in whole.form.outputs.values() if output.source == "rows"]
    parts: dict[str, list[tuple[Array, Array]]] = {output.name: [] for output in by_row}
    for block in whole.blocks():
        error = _Error(block, operands)
        for name, found in parts.items():
            found.append((getattr(block, name), getattr(error, name)))
    expected: Tensors = {}
    bound: Tensors = {}
    for output in by_row:
        values, errors = zip(*parts[output.name], strict=True)
        expected[output.name] = np.concatenate(values, axis=output.row_axis)
        bound[output.name] = np.concatenate(errors, axis=output.row_axis)
    if "present_key" in whole.form.outputs:
        expected |= {"present_key": whole.present_key, "present_value": whole.present_value}
        bound["present_key"] = SAFETY * np.sqrt(_present_key_var(whole))
        bound["present_value"] = np.zeros_like(whole.present_value)
    if whole.form.grad:
        gradients = Gradients(whole)
        errors_by_name = _gradient_bounds(gradients, _Error(whole, operands))
        expected |= {name: getattr(gradients, name) for name in errors_by_name}
        bound |= errors_by_name
    return expected, bound


@dataclass(frozen=True)
class _Operands:
    """The errors that Q, K and V bring with them, and what every block of rows needs of K and V."""

    q_var: Array
    k_squared: Array
    k_var: Array | None
    v_var: Array | None
    v_size: Array
    v_squared: Array
    v_is_nonzero: Array

    def at(self, keys: slice) -> "_Operands":
        by_key = {name: getattr(self, name) for name in _BY_KEY}
        return replace(self, **{n: x[:, :, keys] for n, x in by_key.items() if x is not None})


_BY_KEY = ("k_squared", "k_var", "v_var", "v_size", "v_squared", "v_is_nonzero")


def _operands(a: Attention) -> _Operands:
    derived = a.form.block or a.form.rope
    return _Operands(
        _incoming_var(a, "q"),
        a.k**2,
        a.shared(_present_key_var(a)) if derived else None,
        _incoming_var(a, "v") if a.form.block else None,
        abs(a.v),
        a.v**2,
        (a.v != 0).astype(np.float32),
    )


def _present_key_var(a: Attention) -> Array:
    return np.pad(_incoming_var(a, "k"), [(0, 0), (0, 0), (a.sizes.past, 0), (0, 0)])


def _incoming_var(a: Attention, name: str) -> Array:
    if a.form.block:
        return split_heads(_linear_var(a, a.source(name), name), a.sizes.heads)
    x = a.inputs[name]
    var = np.zeros_like(x)
    if a.form.rope:
        # Two products and their sum, none larger than the length of the pair.
        first, second = a.pairs
        length = x[..., first] ** 2 + x[..., second] ** 2
        var[..., first] = var[..., second] = 2 * a.problem.precision.unit**2 * length
    return var


def _linear_var(a: Attention, x: Array, name: str) -> Array:
    """A projection: its operands, its sum, and a rounding on each side of the bias."""
    precision, weight = a.problem.precision, a.inputs[f"w{name}"]
    product, squares = x @ weight.T, x**2 @ weight.T**2
    operands = 2 * precision.operand_unit**2 if precision.operand_unit > precision.unit else 0.0
    stored = product**2 + (product + a.inputs[f"b{name}"]) ** 2
    summing = _sum_var(x.shape[-1], product, squares) + _drift_var(x.shape[-1], product, squares)
    return np.asarray(operands * squares + summing + precision.unit**2 * stored)


def _sum_var(count: int, total: Array, squares: Array) -> Array:
    """Adding `count` terms one by one: each partial sum is rounded."""
    return np.asarray(SUM_UNIT**2 * count * (total**2 / 3 + squares / 2))


def _drift(count: int | Array, total: Array, squares: Array) -> Array:
    """Truncations all lean toward zero, so they add up in full and not in quadrature."""
    return np.asarray(DRIFT_UNIT * count * np.sqrt(total**2 + squares))


def _drift_var(count: int, total: Array, squares: Array) -> Array:
    """The same for a sum whose error goes on into another step."""
    return (_drift(count, total, squares) / SAFETY) ** 2


class _Error:
    """The error of each step of an Attention."""

    def __init__(self, a: Attention, operands: _Operands) -> None:
        self.a, self.operands, self.precision = a, operands.at(a.keys), a.problem.precision
        self.unit, self.operand_unit = self.precision.unit, self.precision.operand_unit
        # Truncation shrinks all the scores of a row, much as a smaller scale would.
        self.scale_error = SCALE_ROUNDINGS * self.operand_unit + DRIFT_UNIT * a.sizes.head_size

    @cached_property
    def logit_var(self) -> Array:
        a, operands, unit = self.a, self.operands, self.unit
        if a.form.performer:
            return self.exponent_var(a.q) + self.exponent_var(a.k).mT
        # Q and K may each be scaled and rounded before they meet.
        drift_var = (DRIFT_UNIT * a.sizes.head_size / SAFETY) ** 2
        per_product = 2 * self.operand_unit**2 + SUM_UNIT**2 * a.sizes.head_size / 2 + drift_var
        q_var = per_product * a.q**2 + operands.q_var[:, :, a.rows]
        var = (a.scale**2 * q_var) @ operands.k_squared.mT
        if operands.k_var is not None:
            var += (a.scale * a.q) ** 2 @ operands.k_var.mT
        # The product is stored before and after the scale.
        var += (2 * unit**2 + SUM_UNIT**2 * a.sizes.head_size / 3 + drift_var) * a.scores**2
        if cap := a.form.softcap:
            var = var * self.slope**2 + 3 * (unit * a.capped) ** 2 + (2 * FLOAT32_UNIT * cap) ** 2
        # Then with the bias, less the peak, and as the logarithm of the weight.
        below_peak = self.below_peak
        logits = below_peak + a.peak
        var += unit**2 * (
            logits**2 + a.bias**2 + below_peak**2 + (below_peak - np.log(a.total)) ** 2
        )
        return np.asarray(var + (unit**2 + EXP_UNIT**2))

    def exponent_var(self, x: Array) -> Array:
        """For each token, that of the worst of its random features, with the sums they enter."""
        a, squares = self.a, x**2 * self.a.scale
        length, products = squares.sum(-1, keepdims=True), squares @ a.inputs["features"].T ** 2
        sizes = 4 + 3 * products + 3 * length**2 + 3 * a.exponents(x) ** 2
        return np.asarray(self.operand_unit**2 * sizes.max(axis=-1, keepdims=True) + EXP_UNIT**2)

    @cached_property
    def below_peak(self) -> Array:
        """Finite even at hidden keys, whose weight of zero then removes them."""
        return np.asarray(self.a.capped + self.a.bias - self.a.peak)

    @cached_property
    def slope(self) -> Array | float:
        cap = self.a.form.softcap
        return 1 - (self.a.capped / cap) ** 2 if cap else 1.0

    @cached_property
    def weight_var(self) -> Array:
        """The error that each logit leaves in its weight, before the row is normalised again."""
        a, var = self.a, self.logit_var
        if var.max() * (2 * SAFETY) ** 2 < 0.5**2:
            return np.asarray(a.weights**2 * var)
        # Beyond first order a losing key can gain its own error and that of the winner.
        error = SAFETY * np.sqrt(var)
        gain = np.maximum(error + (a.weights * error).sum(axis=-1, keepdims=True) - 0.5, 0)
        highest = np.exp(np.minimum(a.logits - a.peak - np.log(a.total) + gain, 0))
        return np.asarray(highest**2 * np.minimum(var, SAFETY ** (-2)))

    @cached_property
    def sink_var(self) -> Array | float:
        """A sink is a key whose value is zero. It may also meet the rest as a log-sum-exp."""
        a = self.a
        if not a.form.sinks:
            return 0.0
        lse = a.peak + np.log(a.total)
        var = self.unit**2 * (1 + 2 * a.sinks**2 + 2 * (a.sinks - lse) ** 2 + lse**2) + EXP_UNIT**2
        return np.asarray(np.exp(2 * (a.sinks - lse)) * var)

    @cached_property
    def lse(self) -> Array:
        a = self.a
        value = a.peak + np.log(a.total)
        var = self.weight_var.sum(axis=-1, keepdims=True) + self.sink_var + EXP_UNIT**2
        var += self.unit**2 * (1 + value**2 + np.log(a.total) ** 2) + SUM_UNIT**2 * a.sizes.total
        shared = self.scale_error * abs(np.vecdot(a.weights, a.scores * self.slope))[..., None]
        return np.asarray(SAFETY * np.sqrt(var) + shared + DRIFT_UNIT * a.sizes.total)[..., 0]

    @cached_property
    def normaliser(self) -> Array:
        """The relative error of a whole row whose weights are taken as exp(logit - logsumexp)."""
        a = self.a
        log_total = np.log(a.total)
        # The peak is itself a stored number, so rounding cannot cost more than the rest.
        stored = np.minimum(self.unit * abs(a.peak + log_total), log_total)
        # Logits on one grid all round alike when the logsumexp is taken from them.
        entropy = log_total - np.vecdot(a.weights, self.below_peak)[..., None]
        return np.asarray(np.expm1(np.maximum(stored, self.unit * entropy)))

    @cached_property
    def pull(self) -> Array:
        """How each weight answers a relative change of the scale."""
        a = self.a
        moved = a.weights * (a.scores * self.slope)
        return np.asarray(moved - a.weights * moved.sum(axis=-1, keepdims=True))

    @cached_property
    def context(self) -> Array:
        a, operands, out = self.a, self.operands, self.a.context
        count, by_key = a.sizes.total, self.weight_var
        spread = by_key @ operands.v_squared - 2 * out * (by_key @ a.v)
        spread += out**2 * (by_key.sum(axis=-1, keepdims=True) + self.sink_var)
        squared_weights = a.weights**2
        squares = squared_weights @ operands.v_squared
        # Each weight and each value is an operand; the total and the quotient are stored.
        var = np.maximum(spread, 0) + 2 * self.operand_unit**2 * (squares + out**2)
        var += 2 * _sum_var(count, out, squares)
        if operands.v_var is not None:
            var += squared_weights @ operands.v_var
        nonzero_terms = a.visible.astype(np.float32) @ operands.v_is_nonzero
        steps = np.minimum(count, TERMS_AT_ONCE * nonzero_terms.astype(float))
        drift = _drift(steps, out, squares)
        shared = self.scale_error * abs(self.pull @ a.v) + self.normaliser * abs(out)
        return np.asarray(SAFETY * np.sqrt(var) + drift + shared + self.underflow)

    @cached_property
    def underflow(self) -> Array:
        """Each weight, and then the output, may be off by the spacing of numbers near zero."""
        a, tiny = self.a, self.precision.tiny
        sizes = a.visible.astype(float) @ self.operands.v_size
        return np.asarray(2 * tiny * (sizes + a.visible.any(axis=-1, keepdims=True)))

    @cached_property
    def out(self) -> Array:
        a = self.a
        if not a.form.block:
            return self.context
        carried = join_heads(self.context) ** 2 @ a.inputs["wo"].T ** 2
        return np.asarray(np.sqrt(carried + SAFETY**2 * _linear_var(a, join_heads(a.context), "o")))

    @cached_property
    def weights(self) -> Array:
        a, own = self.a, self.weight_var
        others = own.sum(axis=-1, keepdims=True) + self.sink_var
        others += 2 * self.unit**2 + SUM_UNIT**2 * a.sizes.total
        shared = self.scale_error * abs(self.pull) + self.normaliser * a.weights
        return np.asarray(
            SAFETY * np.sqrt(own + a.weights**2 * others)
            + shared
            + 2 * self.precision.tiny * a.visible
        )


def _gradient_bounds(g: Gradients, error: _Error) -> Tensors:
    a, unit, tiny = g.forward, error.operand_unit, error.precision.tiny
    size, length = a.sizes.value_size, max(a.sizes.queries, a.sizes.total)
    weight_var = (error.weights / SAFETY) ** 2 + (unit * a.weights) ** 2 + tiny**2 * a.visible
    squares = g.grad_out**2 @ a.v.mT**2
    dweight_var = unit**2 * (g.dweights**2 + squares) + _sum_var(size, g.dweights, squares)
    dweight_var += _drift_var(size, g.dweights, squares)
    # The row term comes from the stored output, or from the weights; its error is common to a row.
    row_var = (g.grad_out**2 * (error.context / SAFETY) ** 2).sum(axis=-1, keepdims=True)
    row_var += (weight_var * g.dweights**2 + a.weights**2 * dweight_var).sum(axis=-1, keepdims=True)
    dscore_var = weight_var * (g.dweights - g.row_term) ** 2 + a.weights**2 * dweight_var
    dscore_var += (unit * a.weights * g.dweights) ** 2 + tiny**2 * a.visible
    dscore_var += (3 * unit**2 + SUM_UNIT**2 * length) * g.dscores**2
    # Differentiating through the peak hands what is left of a row's zero sum to the peak's key.
    residue = 2 * g.row_term**2 + ((a.weights * g.dweights) ** 2).sum(axis=-1, keepdims=True)
    dscore_var += (a.terms == 1) * unit**2 * residue
    if a.form.bias_grad:
        own = SAFETY * np.sqrt(g.summed_like_mask(dscore_var + a.weights**2 * row_var))
        return {"dmask": own + SAFETY * unit * abs(g.dmask)}
    dq_var = g.scale**2 * (dscore_var @ a.k**2 + row_var * (a.weights @ a.k) ** 2)
    dk_var = g.scale**2 * (dscore_var + a.weights**2 * row_var).mT @ a.q**2
    dv_var = (weight_var + SUM_UNIT**2 * length * a.weights**2).mT @ g.grad_out**2
    variances = {"dq": dq_var, "dk": g.grouped(dk_var), "dv": g.grouped(dv_var)}
    queries = a.sizes.queries * (a.sizes.heads // a.sizes.kv_heads)
    of_scores = (g.scale * g.dscores) ** 2
    drifts = {
        "dq": _drift(a.sizes.total, g.dq, of_scores @ a.k**2),
        "dk": _drift(queries, g.dk, g.grouped(of_scores.mT @ a.q**2)),
        "dv": _drift(queries, g.dv, g.grouped(a.weights.mT**2 @ g.grad_out**2)),
    }
    return {
        name: SAFETY * np.sqrt(var + 3 * (unit * getattr(g, name)) ** 2 + tiny**2 * (var > 0))
        + drifts[name]
        for name, var in variances.items()
    }
