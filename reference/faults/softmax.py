"""Faults in the scale and in the softmax itself."""

import math
from collections.abc import Iterator

import numpy as np

from ...spec.draw import Draw
from ...spec.dtypes import Array
from ..forward import Attention
from .fault import Fault, assign, empty_rows, hides, longer_than


def _default_scale(a: Attention) -> bool:
    return a.form.scale is None


def _scale_factor(a: Attention, got: Array) -> Iterator[float]:
    """The factor on the scale that best explains the output, by Gauss-Newton steps."""
    if a.form.block:
        return
    factor, trial = 1.0, a
    for _ in range(4):
        moved = trial.weights * trial.capped
        slope = (moved - trial.weights * moved.sum(axis=-1, keepdims=True)) @ a.v
        step = (slope * (got - trial.context)).sum() / ((slope**2).sum() + 1e-300)
        factor *= math.exp(np.clip(step, -1, 1))
        if abs(step) < 1e-4:
            break
        trial = Attention(a.problem, a.rows, a.inputs)
        trial.scale *= factor
    yield factor


def _output_factor(a: Attention, got: Array) -> Iterator[float]:
    # A factor of zero would explain every row that is lost, whatever lost it.
    if abs(factor := float((got * a.out).sum() / ((a.out**2).sum() + 1e-300))) > 1e-4:
        yield factor


def _added_to_total(a: Attention, got: Array) -> Iterator[float]:
    if not a.form.block:
        slope = -a.context / a.total
        guess = float((slope * (got - a.context)).sum() / ((slope**2).sum() + 1e-300))
        yield max(guess, 0.0)


def _limited_peak(a: Attention, setting: tuple[float, float, bool]) -> None:
    """exp in float32, with the peak held between two limits, and a zero sum guarded or not."""
    lowest, highest, guarded = setting
    a.peak = np.clip(a.peak, lowest, highest)
    a.terms = a.terms.astype(np.float32).astype(np.float64)
    if not guarded:
        a.total = a.terms.sum(axis=-1, keepdims=True) + empty_rows(a)


def _over_queries(a: Attention, _: None) -> Array:
    logits = Attention(a.problem, None, a.inputs).logits
    terms = np.exp(logits - logits.max(axis=-2, keepdims=True))
    weights: Array = np.nan_to_num(terms / terms.sum(axis=-2, keepdims=True))[:, :, a.rows]
    return weights


def _top(a: Attention, count: int) -> Array:
    count = min(count, a.sizes.total)
    least = np.partition(a.logits, -count, axis=-1)[..., -count, None]
    return np.where(a.logits >= least, a.logits, -np.inf)


def _linear_exp(a: Attention, _: None) -> Array:
    """Schraudolph's exp: exact at powers of two, and a straight line between them."""
    power = np.maximum((a.logits - a.peak) * math.log2(math.e), -2000)
    terms: Array = np.exp2(np.floor(power)) * (1 + power % 1)
    return terms


def _performer(a: Attention, features: int) -> Array:
    directions = Draw("performer").bell(a.sizes.head_size, features)

    def feature_map(x: Array) -> Array:
        x = x * math.sqrt(abs(a.scale))
        exponent = x @ directions - (x**2).sum(axis=-1, keepdims=True) / 2
        mapped: Array = np.exp(exponent - exponent.max())
        return mapped

    terms: Array = feature_map(a.q) @ feature_map(a.k).mT * a.visible
    return terms


def _dropout(a: Attention, rate: float) -> Array:
    kept: Array = a.weights * (Draw("dropout").uniform(*a.weights.shape) >= rate) / (1 - rate)
    return kept


def _capped_late(a: Attention, _: None) -> Array:
    cap = a.form.softcap or 1.0
    return cap * np.tanh(np.where(a.visible, a.scores + a.bias, -np.inf) / cap)


# fmt: off
FAULTS = (
    Fault("scale-missing", "1.2", "the scores are not scaled",
          "multiply the scores by the scale, 1/sqrt(head size) by default",
          assign(scale=lambda a, _: 1.0)),
    Fault("scale-twice", "1.2", "the scale is applied twice, or lacks its square root",
          "scale once, by 1/sqrt(head size)", assign(scale=lambda a, _: a.scale**2)),
    Fault("custom-scale-ignored", "1.3", "a given scale is ignored and the default is used",
          "use the given scale whenever there is one",
          assign(scale=lambda a, _: a.sizes.head_size**-0.5), lambda a: not _default_scale(a)),
    Fault("scale-from-value-size", "1.4", "the default scale is taken from V's head size",
          "take it from the head size of Q and K",
          assign(scale=lambda a, _: a.sizes.value_size**-0.5),
          lambda a: _default_scale(a) and a.sizes.value_size != a.sizes.head_size),
    Fault("scale-from-width", "1.2", "the default scale is taken from the width of all heads",
          "take it from the size of one head",
          assign(scale=lambda a, _: a.scale / math.sqrt(a.sizes.heads)), _default_scale),
    Fault("scale-from-padded-head", "1.2",
          "the default scale is taken from a fixed or padded head size",
          "take it from the real head size",
          assign(scale=lambda a, least: max(least, 1 << (a.sizes.head_size - 1).bit_length())
                 ** -0.5),
          _default_scale, (1, 16, 32, 64)),
    Fault("scale-root-nan", "1.3",
          "a negative scale gives NaN, or zeros behind a guard: its square root is taken",
          "multiply Q alone by the scale, or keep its sign apart from the root",
          assign(weights=lambda a, value: np.full_like(a.weights, value)),
          lambda a: (a.form.scale or 0) < 0, (math.nan, 0.0)),
    Fault("bias-scaled", "3.2", "the bias is multiplied by the scale",
          "scale the scores first, then add the bias",
          assign(bias=lambda a, _: a.bias * a.scale), lambda a: a.form.mask.startswith("add")),
    Fault("exp2-without-log2e", "1.1", "exp2 is used for exp without the factor log2(e)",
          "fold log2(e) into the scale and the bias",
          assign(logits=lambda a, _: a.logits * math.log(2))),
    Fault("bias-without-log2e", "3.2", "the bias misses the factor log2(e) that exp2 needs",
          "multiply the bias by log2(e) as well as the scores",
          assign(bias=lambda a, _: a.bias * math.log(2)), lambda a: a.form.mask.startswith("add")),
    Fault("softcap-ignored", "6.3", "the softcap is ignored", "apply cap * tanh(score / cap)",
          assign(capped=lambda a, _: a.scores), lambda a: a.form.softcap),
    Fault("softcap-after-mask", "6.3",
          "the softcap is applied after the mask, so hidden keys leak and biases shrink",
          "cap the scores, then add the mask", assign(logits=_capped_late),
          lambda a: a.form.softcap and hides(a)),

    Fault("peak-starts-finite", "9.4",
          "rows of very negative scores underflow: the running maximum starts at a finite value",
          "start the running maximum at -inf", _limited_peak,
          settings=tuple((start, np.inf, guard) for start in (0, -1e4) for guard in (True, False))),
    Fault("peak-not-subtracted", "9.4",
          "exp overflows or underflows: the row maximum is not subtracted first",
          "subtract the row maximum before exp", _limited_peak,
          settings=((0, 0, True), (0, 0, False))),
    Fault("softmax-over-queries", "1.1", "the softmax runs over the queries instead of the keys",
          "take the softmax over the last axis", assign(weights=_over_queries),
          lambda a: a.sizes.queries <= 64 and a.sizes.queries * a.sizes.total <= 2**13),
    Fault("not-normalised", "1.1", "the weights are not divided by their sum",
          "divide the output by the row's sum", assign(total=lambda a, _: np.ones(1))),
    Fault("softmax-plus-one", "1.1", "the softmax counts an extra key with a score of zero",
          "sum over the visible keys only", assign(total=lambda a, _: a.total + np.exp(-a.peak))),
    Fault("scores-clamped", "9.4", "scores are clamped to a fixed range before the softmax",
          "subtract the row maximum instead of clamping",
          assign(capped=lambda a, limit: np.clip(a.capped, -limit, limit)),
          settings=(50, 10, 20, 30, 60, 80, 88, 100, 1e4)),
    Fault("softcap-unasked", "6.3", "scores are soft-capped though no cap was asked for",
          "apply tanh only when a softcap is given",
          assign(capped=lambda a, cap: cap * np.tanh(a.scores / cap)), settings=(50, 20, 30)),
    Fault("small-weights-dropped", "9.5", "weights below a threshold are dropped",
          "keep every weight: many small ones add up",
          assign(weights=lambda a, least: a.weights * (a.weights >= least)), longer_than(2),
          (1e-3, 1e-2, 1e-4, 2.0**-14), rough=True),
    Fault("top-k-only", "9.5", "only the highest-scoring keys are attended to",
          "attend to every visible key; sparse attention is an approximation",
          assign(logits=_top), longer_than(16), (64, 16, 32, 128, 256)),
    Fault("exp-approximate", "9.5", "exp is a piecewise-linear approximation",
          "use an exp that is accurate to the dtype", assign(terms=_linear_exp), rough=True),
    Fault("scale-off", "1.2", "the scale is off by a constant factor",
          "check the scale, 1/sqrt(head size) by default, and any constant folded into it",
          assign(scale=lambda a, factor: a.scale * factor), settings=(1.02,), fit=_scale_factor),
    Fault("epsilon-in-normaliser", "1.1", "an epsilon is added to the softmax's sum",
          "guard empty rows by a test for zero, not by an epsilon",
          assign(total=lambda a, epsilon: a.total + epsilon), settings=(0.05, 1.0),
          fit=_added_to_total),
    Fault("output-scaled", "1.1", "the output is off by a constant factor",
          "check the normaliser, and any dropout or quantisation scale left in",
          assign(out=lambda a, factor: a.out * factor), settings=(1.03,), fit=_output_factor),
    Fault("performer", "9.5", "the softmax is approximated with random features",
          "compute exact attention", assign(terms=_performer), settings=(256,),
          recognisable=False),
    Fault("dropout-left-on", "9.5", "dropout is applied to the weights", "turn dropout off",
          assign(weights=_dropout), settings=(0.01,), recognisable=False),
)
