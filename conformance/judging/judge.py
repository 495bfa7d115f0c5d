"""One check's status. `explain.py` says why it failed, and never changes the status."""

import traceback
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...runners import base
from ...runners.cuda import may_be_sticky
from ...spec.dtypes import Tensors
from ...spec.store import Golden
from ...spec.sweep.points import VIEWS
from ..plan.checks import Check
from ..plan.inputs import feed_for, golden_for, problem_for
from ..results.result import Result
from . import layouts
from .compare import Mismatch, compare, values
from .explain import as_failure, explained
from .on_views import judged_on_views, of_layouts
from .properties import (
    NAN_AT_HIDDEN_KEYS,
    PROPERTIES,
    NanLost,
    with_nan_at_hidden_keys,
    with_nan_in_a_query,
)
from .sessions import Raised, SharedSession

_RUNNER_FAILURES = {
    base.Fallback: ("fallback", "attention ran on another provider than the one named", None),
    base.InputsChanged: (
        "inputs-changed",
        "the call changes its inputs",
        "work on a copy, not in place",
    ),
    base.WrongShape: ("wrong-shape", "an output has the wrong shape", None),
    base.CacheMiswritten: (
        "cache-miswritten",
        "the cache does not hold the new keys and values in their slots, and nothing else new",
        "write each item's new tokens from its own cache length on, through any table or index",
    ),
}
_KEEP_NAN = "find empty rows from the mask, not from NaN or a maximum that skips it"
_REFUSAL = ("refused", "a valid graph or call is refused", None)


def judge(check: Check, session: SharedSession, suspects: Iterable[str] = ()) -> Result:
    """`suspects` names the faults to try first, which saves a search."""
    session.begin_check()
    try:
        result = _judged(check, session, suspects)
    except base.RunnerError as error:
        result = not_run(check, error)
    except Raised as raised:
        result = _raised(check, raised.__cause__ or raised)
    result.ran.update(session.ran)
    return result


def _judged(check: Check, session: SharedSession, suspects: Iterable[str]) -> Result:
    if check.layouts:
        check = check._replace(problem=layouts.fit_for(problem_for(check), check.layouts))
    # The reference costs more than most runtimes, so it waits for outputs to judge.
    names, outputs = check.signature.form.outputs, session.run(problem_for(check), check.layouts)
    golden, relation = golden_for(check), check.purpose.relation
    ratio, mismatch = compare(golden, names, outputs)
    if not mismatch:
        passed = check.result("pass", ratio=ratio, compared=True)
        if check.is_a_probe or check.layouts:
            return passed
        if relation in (VIEWS, layouts.FAR_STRIDES):
            return judged_on_views(passed, check, golden, session) if session.is_a_call else passed
        return _with_property(passed, check, golden, session, outputs)
    failure = as_failure(check.result("fail", compared=True), mismatch, golden, outputs)
    if check.layouts:
        return of_layouts(failure, check.layouts)
    if check.is_a_probe:
        return failure
    result = explained(failure, check, session, golden, outputs, mismatch, suspects)
    if result.cause in ("wrong-values", "not-finite"):
        session.forget()
        if not compare(golden, names, session.run(golden.problem))[1]:
            diagnosis = "wrong once, then right in a new session: stale state, or a race"
            return replace(result, cause="not-repeatable", diagnosis=diagnosis, clause="1.7")
    return result


def _with_property(
    passed: Result, check: Check, golden: Golden, session: SharedSession, outputs: Tensors
) -> Result:
    """Run again on changed inputs, if the case asks for it."""
    if not (name := check.purpose.relation):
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
    except NanLost as lost:
        return _nan_lost(replace(passed, status="fail", detail=str(lost)), check, session)
    except (ValueError, LookupError) as error:
        again, mismatch = {}, Mismatch("wrong-shape", f"a second run has the wrong shape: {error}")
    if not mismatch:
        return passed
    failure = as_failure(passed, mismatch, itself, again)
    return replace(failure, cause=f"property-{name}", diagnosis=tried.symptom)


def _nan_lost(failure: Result, check: Check, session: SharedSession) -> Result:
    """A kernel that calls PyTorch shares its fault, which the shipped baseline knows."""
    cause, diagnosis = "nan-query-lost", "NaN in a query becomes a number"
    if session.is_a_call:
        from ...runners.sdpa import pytorch_loses_nan

        feed = feed_for(with_nan_in_a_query(problem_for(check)), check.signature.form)
        if pytorch_loses_nan(session.load(), feed):
            cause, diagnosis = "nan-query-lost-by-pytorch", f"{diagnosis}, inside PyTorch"
    return replace(failure, cause=cause, diagnosis=diagnosis, remedy=_KEEP_NAN)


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
