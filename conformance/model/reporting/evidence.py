"""A failure of a model, as data that a script can check with the runtime alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ....runners.base import RunnerError
from ....spec.dtypes import Tensors
from ..evaluate.gaps import Answer, ValueGap, gaps, paired_elements
from ..evaluate.observation import Relay, Run, steady_in
from ..evaluate.tolerance import Tolerance
from ..interface.signature import Signature
from ..scenarios.feeds import feed
from ..scenarios.trial import Trial

_MOST_ELEMENTS = 1000


@dataclass
class Evidence:
    """Runs, of which the last is refused, gives NaN, or has wrong elements in one output."""

    feeds: list[Tensors] = field(default_factory=list)
    passed_on: list[dict[str, str]] = field(default_factory=list)
    """After each run: the inputs of later ones that take its outputs."""
    output: str = ""
    elements: Tensors = field(default_factory=dict)
    """Their flat indexes `at`, their `bound`, and either the `expected` values or the indexes of
    the elements of the first run that they are to be the `same_as`."""


def evidence_of(
    signature: Signature, trial: Trial, run: Run, expected: Tensors | None, tolerance: Tolerance
) -> Evidence | None:
    """`expected` is for a trial of agreement. None if no single element shows the failure."""
    found = Evidence()
    first = None if expected is None else Answer(trial.first, expected)
    try:
        for answer in _answers(signature, trial, run, found):
            if name := _output_with_nan(signature, answer):
                found.output = name
                return found
            if first is None:
                first = answer
            elif _has_wrong_elements(signature, trial, first, answer, tolerance, found):
                if expected is not None:
                    same_as = found.elements.pop("same_as")
                    found.elements["expected"] = expected[found.output].ravel()[same_as]
                return found
    except RunnerError:
        return found
    return None


def _answers(signature: Signature, trial: Trial, run: Run, found: Evidence) -> Iterator[Answer]:
    """Each run is added to the evidence before it is made."""
    found.feeds.append(feed(signature, trial.first))
    found.passed_on.append({})
    yield Answer(trial.first, run(found.feeds[0]))
    relay = Relay(signature, trial)
    for sample, tensors in relay:
        found.feeds.append(tensors)
        found.passed_on.append(relay.passed_on(sample))
        yield (answer := Answer(sample, run(tensors)))
        relay.take(answer)


def _output_with_nan(signature: Signature, answer: Answer) -> str:
    results = (port.name for port in signature.outputs if port.name not in signature.cache_outputs)
    return next((n for n in results if np.isnan(answer.outputs[n].astype(np.float32)).any()), "")


def _has_wrong_elements(
    signature: Signature,
    trial: Trial,
    first: Answer,
    answer: Answer,
    tolerance: Tolerance,
    found: Evidence,
) -> bool:
    """If so, the worst are added to the evidence. A result tells more than a cache."""
    compared = tolerance.compare(gaps(steady_in(signature, trial, answer.sample), first, answer))
    wrong = [
        each.gap.output for each in compared if each.exceeds and isinstance(each.gap, ValueGap)
    ]
    for name in sorted(wrong, key=lambda name: name in signature.cache_outputs):
        same_as, at = paired_elements(signature.output(name), first, answer)
        expected, actual = (each.outputs[name].astype(np.float32) for each in (first, answer))
        bound = tolerance.element_bounds(name, expected.shape).ravel()[same_as]
        with np.errstate(all="ignore"):
            ratios = abs(actual.ravel()[at] - expected.ravel()[same_as]) / bound
        worst = np.argsort(-ratios)[: min(_MOST_ELEMENTS, np.count_nonzero(ratios > 1))]
        if worst.size:
            found.output = name
            found.elements = {"at": at[worst], "same_as": same_as[worst], "bound": bound[worst]}
            return True
    return False
