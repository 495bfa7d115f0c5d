"""One check's status. `explain.py` says why it failed, and never changes the status."""

import traceback
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...runners import base
from ...runners.cuda import may_be_sticky
from ...spec.dtypes import Tensors
from ...spec.store import Golden
from ..plan.checks import Check
from ..plan.inputs import golden_for
from ..results.result import Result
from .compare import Mismatch, compare, damage, values
from .explain import explained
from .properties import NAN_AT_HIDDEN_KEYS, PROPERTIES, with_nan_at_hidden_keys
from .sessions import Raised, SharedSession

_RUNNER_FAILURES = {
    base.Fallback: ("fallback", "attention ran on another provider than the one named", None),
    base.InputsChanged: (
        "inputs-changed",
        "the call changes its inputs",
        "work on a copy, not in place",
    ),
}
_REFUSAL = ("refused", "a valid graph or call is refused", None)


def judge(check: Check, session: SharedSession, suspects: Iterable[str] = ()) -> Result:
    """`suspects` names the faults to try first, which saves a search."""
    golden = golden_for(check)
    session.begin_check()
    try:
        result = _judged(check, golden, session, suspects)
    except base.RunnerError as error:
        result = not_run(check, error)
    except Raised as raised:
        result = _raised(check, raised.__cause__ or raised)
    result.ran.update(session.ran)
    return result


def _judged(
    check: Check, golden: Golden, session: SharedSession, suspects: Iterable[str]
) -> Result:
    names, outputs = check.signature.form.outputs, session.run(golden.problem)
    ratio, mismatch = compare(golden, names, outputs)
    if not mismatch:
        passed = check.result("pass", ratio=ratio, compared=True)
        return _with_property(passed, check.purpose.relation, golden, session, outputs)
    failure = _failure(check.result("fail", compared=True), mismatch, golden, outputs)
    result = explained(failure, check, golden, outputs, mismatch, suspects)
    if result.cause in ("wrong-values", "not-finite"):
        session.forget()
        if not compare(golden, names, session.run(golden.problem))[1]:
            diagnosis = "wrong once, then right in a new session: stale state, or a race"
            return replace(result, cause="not-repeatable", diagnosis=diagnosis, clause="1.7")
    return result


def _failure(result: Result, mismatch: Mismatch, golden: Golden, outputs: Tensors) -> Result:
    return replace(
        result,
        status="fail",
        ratio=mismatch.ratio,
        cause=mismatch.kind,
        detail=mismatch.detail,
        damage=damage(golden, outputs),
    )


def _with_property(
    passed: Result, name: str, golden: Golden, session: SharedSession, outputs: Tensors
) -> Result:
    """Run again on changed inputs, if the case asks for it."""
    if not name:
        return passed
    first, bound = outputs["out"], golden.bound["out"]
    if name == NAN_AT_HIDDEN_KEYS:
        try:
            note = with_nan_at_hidden_keys(golden.problem, session.run, first, bound)
        except (base.Unsupported, base.Refused, base.InputsChanged, base.Fallback, Raised) as error:
            if may_be_sticky(str(error.__cause__ or error)):
                raise
            note = "NaN in a hidden key is refused."
        return replace(passed, note=note or None)
    tried = PROPERTIES[name]
    if tried.needs_new_session:
        session.forget()
    # Each run may be off by the bound, in opposite directions.
    itself = replace(golden, expected={"out": first.astype(np.float64)}, bound={"out": 2 * bound})
    try:
        again = {"out": tried.run_again(golden.problem, session.run, first)}
        _, mismatch = values(itself, again)
    except (ValueError, LookupError) as error:
        again, mismatch = {}, Mismatch("wrong-shape", f"a second run has the wrong shape: {error}")
    if not mismatch:
        return passed
    failure = _failure(passed, mismatch, itself, again)
    return replace(failure, cause=f"property-{name}", diagnosis=tried.symptom)


def not_run(check: Check, error: base.RunnerError) -> Result:
    """For a runtime that gave no outputs, and said why in good order."""
    if isinstance(error, base.Unsupported):
        return check.result("unsupported", diagnosis=str(error))
    if isinstance(error, base.Unavailable):
        return check.result("unavailable", diagnosis=str(error))
    cause, diagnosis, remedy = _RUNNER_FAILURES.get(type(error), _REFUSAL)
    return check.result("fail", cause=cause, diagnosis=diagnosis, remedy=remedy, detail=str(error))


def _raised(check: Check, error: BaseException) -> Result:
    kind, frame = type(error).__name__, traceback.extract_tb(error.__traceback__)[-1]
    detail = f"{kind}: {error}\nat {frame.filename}:{frame.lineno} in {frame.name}"
    return check.result(
        "error", cause="exception", diagnosis=f"the call raised {kind}", detail=detail
    )
