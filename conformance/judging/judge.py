"""Execute checks on a runner and give each its verdict. This runs in a worker."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from ...runners import base
from ...runners.base import Session
from ...spec.cases import CASES
from ...spec.dtypes import Tensors
from ...spec.problem import Form, Problem
from ...spec.store import Golden, GoldenError, GoldenStore
from ...spec.visibility import restate
from ..errors import UsageError
from ..plan.checks import Check, matcher
from ..results.report import Result
from ..running.jobs import Job
from . import compare
from .diagnosis import Evidence
from .naming import named
from .properties import PROPERTIES, WARM_UP, Run, with_nan_at_hidden_keys

Suspects = Iterable[str] | None
_STORE = GoldenStore()
_STRUCTURE = {
    "missing-output": "an output is missing",
    "wrong-shape": "an output has the wrong shape",
    "wrong-dtype": "an output has the wrong dtype",
}
_RUNNER_FAILURES = {
    base.Refused: ("refused", "a valid graph or call is refused", None),
    base.Fallback: ("fallback", "attention ran on another provider than the one named", None),
    base.InputsChanged: (
        "inputs-changed",
        "the call changes its inputs",
        "work on a copy, not in place",
    ),
}


def judge_job(job: Job) -> Iterator[Result | None]:
    """A result for each case, after a None that says that the graph has loaded."""
    session = sessions(job.runner(), job.graph, job.first.dtype)
    try:
        session()
    except base.RunnerError as error:
        yield from (_not_run(job.first._replace(case=case), error, {}) for case in job.cases)
        return
    yield None
    for case in job.cases:
        check = job.first._replace(case=case)
        suspects = (cause for cause, cases in job.suspects if matcher(cases)(case))
        golden = stored_golden(case, check.dtype)
        yield judge(check, golden, session, suspects, CASES[case].relation)


@cache
def stored_golden(case: str, dtype: str) -> Golden:
    try:
        return _STORE.load(CASES[case], dtype)
    except GoldenError as error:
        raise UsageError(
            f"{error}. Reinstall attncheck, or run `attncheck golden regen`."
        ) from None


def sessions(runner: Any, graph: bytes, dtype: str) -> Callable[[], Session]:
    """Opens the graph when it is first needed, and keeps it until another is."""
    return partial(_session, runner, graph, dtype)


@lru_cache(maxsize=1)
def _session(runner: Any, graph: bytes, dtype: str) -> Session:
    try:
        session: Session = runner.load(graph, dtype)
    except base.RunnerError:
        raise
    except Exception as error:
        raise base.Refused(f"{type(error).__name__}: {error}") from error
    return session


_restated = lru_cache(maxsize=2048)(restate)


def feed_for(problem: Problem, form: Form) -> Tensors:
    tensors = _restated(problem, form).tensors
    return {name: tensors[name] for name in form.inputs}


def judge(
    check: Check,
    golden: Golden,
    session: Callable[[], Session],
    suspects: Suspects = (),
    relation: str = "",
) -> Result:
    """The verdict on one check. `suspects` names faults to try first; None skips the diagnosis."""
    form, ran = check.signature.form, {}

    def run(problem: Problem) -> Tensors:
        opened = session()
        try:
            return opened.run(feed_for(problem, form))
        except base.RunnerError:
            raise
        except Exception as error:
            raise _Raised from error
        finally:
            ran.update(opened.ran())

    try:
        result = _verdict(check, golden, run, suspects, ran, relation)
        if result.cause in ("wrong-values", "not-finite") and suspects is not None:
            _session.cache_clear()
            if not _verdict(check, golden, run, None, ran, "").failed:
                diagnosis = "wrong once, then right in a new session: stale state, or a race"
                return replace(result, cause="not-repeatable", diagnosis=diagnosis, clause="1.7")
        return result
    except base.RunnerError as error:
        return _not_run(check, error, ran)
    except _Raised as raised:
        thrown = raised.__cause__ or raised
        frame = traceback.extract_tb(thrown.__traceback__)[-1]
        detail = (
            f"{type(thrown).__name__}: {thrown}\nat {frame.filename}:{frame.lineno} in {frame.name}"
        )
        diagnosis = f"the call raised {type(thrown).__name__}"
        return check.result("error", cause="exception", diagnosis=diagnosis, detail=detail, ran=ran)
    finally:
        # What a single key does to a session must not reach the checks that happen to follow.
        if relation == WARM_UP or golden.problem.sizes.total == 1:
            _session.cache_clear()


def _not_run(check: Check, error: base.RunnerError, ran: dict[str, str]) -> Result:
    if isinstance(error, base.Unsupported):
        return check.result("unsupported", diagnosis=str(error))
    if isinstance(error, base.Unavailable):
        return check.result("unavailable", diagnosis=str(error), ran=ran)
    cause, diagnosis, remedy = _RUNNER_FAILURES.get(type(error), _RUNNER_FAILURES[base.Refused])
    return check.result(
        "fail", cause=cause, diagnosis=diagnosis, remedy=remedy, detail=str(error), ran=ran
    )


class _Raised(Exception):
    """The code under test raised this exception's cause, as opposed to a mistake of ours."""


def _verdict(
    check: Check, golden: Golden, run: Run, suspects: Suspects, ran: dict[str, str], relation: str
) -> Result:
    problem, given = _restated(golden.problem, check.signature.form), run(golden.problem)
    outputs = {name: given[name] for name in problem.form.outputs if name in given}
    if mismatch := compare.structure(problem, golden, outputs):
        return check.result(
            "fail",
            ratio=mismatch.ratio,
            cause=mismatch.kind,
            diagnosis=_STRUCTURE[mismatch.kind],
            detail=mismatch.detail,
            clause="1.5",
            compared=True,
            ran=ran,
        )
    ratio, mismatch = compare.values(golden, outputs)
    if not mismatch:
        result = check.result("pass", ratio=ratio, compared=True, ran=ran)
        return _with_property(result, relation, golden, run, outputs) if relation else result
    result = check.result(
        "fail",
        ratio=mismatch.ratio,
        cause=mismatch.kind,
        detail=mismatch.detail,
        compared=True,
        ran=ran,
        maps=compare.heat_maps(problem, golden, outputs, mismatch),
    )
    return (
        result
        if suspects is None
        else _diagnosed(result, Evidence(problem, golden, outputs), suspects, mismatch)
    )


def _diagnosed(
    result: Result, evidence: Evidence, suspects: Iterable[str], mismatch: compare.Mismatch
) -> Result:
    if found := evidence.explanations(suspects):
        fitted = [f"{fault.name} fits with {setting:.4g}" for fault, setting in found if fault.fit]
        detail = "; ".join([mismatch.detail, *fitted])
        return named(replace(result, detail=detail), [*{fault.name: 0 for fault, _ in found}])
    if evidence.only_in_empty_rows:
        return replace(
            result,
            cause="empty-rows-not-zero",
            diagnosis="rows with no visible key are not zero, and the other rows are right",
            remedy="set the output of rows with no visible key to zero",
            clause="5.1",
        )
    what = "NaN or infinity in the outputs" if mismatch.kind == "not-finite" else "wrong values"
    where = evidence.describe(mismatch.output)
    detail = f"{mismatch.detail}\n{where}\nthe case is meant to catch {CASES[result.case].catches}"
    return replace(result, diagnosis=f"{what}, and no known fault fits", detail=detail)


def _with_property(result: Result, name: str, golden: Golden, run: Run, outputs: Tensors) -> Result:
    first, bound = outputs["out"], golden.bound["out"]
    if name == "not-finite":
        try:
            note = with_nan_at_hidden_keys(golden.problem, run, first, bound)
        except (base.RunnerError, _Raised):
            note = "NaN in a hidden key is refused."
        return replace(result, note=note or None)
    again, symptom = PROPERTIES[name]
    if name == WARM_UP:
        _session.cache_clear()
    # Each run may be off by the bound, in opposite directions.
    itself = replace(golden, expected={"out": first.astype(np.float64)}, bound={"out": 2 * bound})
    try:
        _, mismatch = compare.values(itself, {"out": again(golden.problem, run, first)})
    except (ValueError, IndexError) as error:
        mismatch = compare.Mismatch("wrong-shape", f"a second run has the wrong shape: {error}")
    if not mismatch:
        return result
    return replace(
        result,
        status="fail",
        ratio=mismatch.ratio,
        cause=f"property-{name}",
        diagnosis=symptom,
        detail=mismatch.detail,
    )
