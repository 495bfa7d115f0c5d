"""From gaps and a tolerance to a verdict."""

import math

from ....spec.dtypes import Tensors
from ..evaluate.gaps import Gap, live_outputs
from ..evaluate.tolerance import Comparison, Tolerance, worst
from ..interface.signature import Signature
from ..scenarios.samples import Sample
from .verdicts import RunIsOff, Symptom, Verdict, not_compared

NOTHING_TO_COMPARE = "no output can be compared"
_VACUOUS = "Rounding alone changes this model's outputs too much for some of them to be judged."


def within(signature: Signature, tolerance: Tolerance, gaps: list[Gap]) -> Verdict:
    comparisons, caches = tolerance.compare(gaps), signature.cache_outputs
    if (largest := worst(comparisons)) is None:
        return not_compared("unsupported", NOTHING_TO_COMPARE)
    if largest.exceeds:
        return failure(RunIsOff(), largest)
    if any(each.is_vacuous and each.gap.output not in caches for each in comparisons):
        return not_compared("unsupported", _VACUOUS, note=_VACUOUS)
    return Verdict("pass", ratio=largest.ratio, detail=largest.text, compared=True)


def failure(symptom: Symptom, comparison: Comparison) -> Verdict:
    ratio, witness = comparison.ratio, comparison.gap.sample
    finite = ratio if math.isfinite(ratio) else None
    return Verdict("fail", symptom, finite, comparison.text, witness=witness, compared=True)


def misshapen(signature: Signature, sample: Sample, expected: Tensors, actual: Tensors) -> str:
    for name in (port.name for port in live_outputs(signature, sample, signature.outputs)):
        if expected[name].size and expected[name].shape != actual[name].shape:
            return f"{name} is {list(actual[name].shape)}, not {list(expected[name].shape)}"
    return ""
