"""The cause, the words and the pictures for a check that has already failed."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...runners.base import RunnerError
from ...spec.dtypes import PRECISIONS, Array, Tensors
from ...spec.problem import Problem
from ...spec.store import Golden
from ..plan.checks import Check, runs_on_the_same_graph
from ..plan.inputs import fresh_golden, restated
from ..results.result import Result
from .compare import Mismatch, compare, damage
from .confirming import Confirmation
from .diagnosis import (
    Explanation,
    explanations,
    is_only_in_empty_rows,
    passed_through,
    suspect_that_fits,
)
from .heat_maps import heat_maps
from .sessions import Raised, SharedSession
from .sightings import Sighting

_STRUCTURE = {
    "missing-output": "an output is missing",
    "wrong-shape": "an output has the wrong shape",
    "wrong-dtype": "an output has the wrong dtype",
}
_AXIS_WORDS = {"batch": "batch items", "heads": "heads", "kv_heads": "heads"}
_LIKE_ROUNDING = (1 / 200, 1 / 8)
"""Where the median error lies, in a narrow type's units, if the result went through that type."""
_MOST_ROUNDINGS = 4


def as_failure(result: Result, mismatch: Mismatch, golden: Golden, outputs: Tensors) -> Result:
    return replace(
        result,
        status="fail",
        ratio=mismatch.ratio,
        cause=mismatch.kind,
        detail=mismatch.detail,
        damage=damage(golden, outputs),
    )


def explained(
    failure: Result,
    check: Check,
    session: SharedSession,
    golden: Golden,
    outputs: Tensors,
    mismatch: Mismatch,
    suspects: Iterable[str],
) -> Result:
    if not mismatch.in_values:
        return replace(failure, diagnosis=_STRUCTURE[mismatch.kind], clause="1.5")
    problem = restated(golden.problem, check.signature.form)
    failure = replace(failure, maps=heat_maps(problem, golden, outputs, mismatch))
    seen = whole = Sighting.of(problem, golden, outputs)
    if problem.form.grad and whole.over["out"].max() > 1:
        seen = whole.only(["out"])  # Gradients that follow from a wrong output add nothing.
    if expected := suspect_that_fits(seen, suspects):
        return _named(failure, expected, [expected])
    candidates = explanations(seen)
    best = _confirmed(check, session, seen, candidates)
    if narrow := passed_through(seen):  # Every one of its values bears this out.
        candidates.append((narrow,))
        best = best or (narrow,)
    if best:
        return _named(failure, best, candidates)
    unconfirmed = tuple(dict.fromkeys(map(_name, candidates)))
    return _unexplained(replace(failure, also_fits=unconfirmed), check, seen, mismatch)


def _confirmed(
    check: Check, session: SharedSession, seen: Sighting, candidates: list[Explanation]
) -> Explanation | None:
    form, first = check.signature.form, seen.golden

    def look(problem: Problem) -> Sighting | None:
        if not runs_on_the_same_graph(check, problem):
            return None
        try:
            outputs = session.run(problem)
        except (RunnerError, Raised):
            return None
        is_sampled = first.rows.size < first.problem.sizes.queries
        golden = fresh_golden(problem, first.rows if is_sampled else None)
        _, mismatch = compare(golden, form.outputs, outputs)
        if mismatch and not mismatch.in_values:
            return None
        return Sighting.of(restated(problem, form), golden, outputs)

    if not candidates:
        return None
    try:
        return Confirmation(seen, look, check.purpose.clause).likeliest(candidates)
    finally:
        session.forget()  # What these inputs do to a session must not reach later checks.


def _name(explanation: Explanation) -> str:
    return "+".join(sorted(guess.fault.name for guess in explanation))


def _named(failure: Result, best: Explanation, fitting: list[Explanation]) -> Result:
    faults = sorted((guess.fault for guess in best), key=lambda fault: fault.name)
    others = [name for name in dict.fromkeys(map(_name, fitting)) if name != _name(best)]
    if len(best) > 1:  # A baseline that knows only one of the two must not accept it.
        others = [str(failure.cause)]
    fitted = [f"{fault.name} fits with {setting:.4g}" for fault, setting in best if fault.fit]
    return replace(
        failure,
        cause=_name(best),
        diagnosis="; and ".join(fault.symptom for fault in faults),
        remedy="; and ".join(fault.remedy for fault in faults),
        clause=faults[0].clause,
        also_fits=tuple(others),
        detail="; ".join([str(failure.detail), *fitted]),
    )


def _unexplained(failure: Result, check: Check, seen: Sighting, mismatch: Mismatch) -> Result:
    """It says only what was seen."""
    if is_only_in_empty_rows(seen):
        return replace(
            failure,
            cause="empty-rows-not-zero",
            diagnosis="rows with no visible key are not zero, and the other rows are right",
            remedy="set the output of rows with no visible key to zero",
            clause="5.1",
        )
    what = "NaN or infinity in the outputs" if mismatch.kind == "not-finite" else "wrong values"
    name = mismatch.output if mismatch.output in seen.over else "out"
    lines = [mismatch.detail, _where(seen.golden, name, seen.over[name], failure)]
    if failure.also_fits:
        lines.append(f"other inputs did not confirm {', '.join(failure.also_fits)}")
    lines.append(f"the case is meant to catch {check.purpose.catches}")
    return replace(failure, diagnosis=f"{what}, and no known fault fits", detail="\n".join(lines))


@np.errstate(all="ignore")
def _where(golden: Golden, name: str, over: Array, failure: Result) -> str:
    """Where the errors lie, for when no fault fits."""
    output, wrong, places = golden.outputs[name], over > 1, []
    for axis, label in enumerate(output.axes):
        hit = np.flatnonzero(wrong.any(axis=tuple(a for a in range(wrong.ndim) if a != axis)))
        if hit.size < wrong.shape[axis]:
            word = _AXIS_WORDS.get(label, "columns" if axis in output.column_axes else "rows")
            places.append(f"{word} {_listed(golden.rows[hit] if axis == output.row_axis else hit)}")
    text = f"{int(wrong.sum())} of {wrong.size} elements of {name} are wrong, "
    text += f"in {'; '.join(places)}" if places else "all over"
    if golden.problem.dtype == "float32":
        errors = over * golden.problem.precision.operand_unit
        for narrow in ("float16", "bfloat16"):
            typical, worst = np.array([np.median(errors), errors.max()]) / PRECISIONS[narrow].unit
            most = _MOST_ROUNDINGS * PRECISIONS[narrow].unit * abs(golden.expected[name]).max()
            is_slight = worst < 1 and failure.damage and failure.damage.error < most
            if _LIKE_ROUNDING[0] < typical < _LIKE_ROUNDING[1] and is_slight:
                return f"{text}; they are about the size of {narrow} rounding"
    return text


def _listed(numbers: Array) -> str:
    if numbers.size > 2 and numbers[-1] - numbers[0] == numbers.size - 1:
        return f"{numbers[0]} to {numbers[-1]}"
    return ", ".join(map(str, numbers[:6])) + (", ..." if numbers.size > 6 else "")
