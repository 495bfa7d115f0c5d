"""A check that has passed on dense inputs, judged again on views of other memory."""

from dataclasses import replace

from ...runners import base
from ...spec.artefacts import Layouts
from ...spec.store import Golden
from ..plan.checks import Check
from ..plan.inputs import fresh_golden
from ..results.result import Result
from . import layouts
from .compare import compare
from .explain import as_failure, explained
from .sessions import Raised, SharedSession

_VIEWS_DECLINED = "Some layouts in memory were declined, and so not compared."


def judged_on_views(passed: Result, check: Check, golden: Golden, session: SharedSession) -> Result:
    """The same inputs again, laid out otherwise. A failure names one operand if that is enough."""

    def failure_with(laid_out: Layouts) -> Result | None:
        problem = layouts.fit_for(golden.problem, laid_out)
        try:
            outputs = session.run(problem, laid_out)
        except base.Unsupported:
            declined.append(laid_out)
            return None
        except (base.Refused, base.CacheMiswritten, Raised) as error:
            said = f"{type(error.__cause__ or error).__name__}: {error.__cause__ or error}"
            return of_layouts(replace(passed, status="fail", detail=said), laid_out)
        right = golden if problem is golden.problem else fresh_golden(problem, golden.rows)
        _, mismatch = compare(right, check.signature.form.outputs, outputs)
        if mismatch is None:
            return None
        if right is not golden:  # A stride of 0 took other values, which may be what goes wrong.
            dense = session.run(problem)
            if wrong := compare(right, check.signature.form.outputs, dense)[1]:
                failure = as_failure(passed, wrong, right, dense)
                return explained(failure, check, session, right, dense, wrong, ())
        return of_layouts(as_failure(passed, mismatch, right, outputs), laid_out)

    declined: list[Layouts] = []
    operands = list(check.signature.form.inputs)
    for laid_out in layouts.layouts_to_try(check.case, check.purpose.relation, operands):
        if failure := failure_with(laid_out):
            alone = (failure_with((each,)) for each in laid_out if len(laid_out) > 1)
            return next(filter(None, alone), failure)
    return replace(passed, note=_VIEWS_DECLINED) if declined else passed


def of_layouts(failure: Result, laid_out: Layouts) -> Result:
    return replace(
        failure,
        cause="layout",
        diagnosis="right on dense inputs, and wrong on views of other memory",
        detail=f"{layouts.in_words(laid_out)}\n{failure.detail}",
        remedy="honour the offset and the strides of each operand, or make it contiguous first",
        clause="1.6",
        ran=failure.ran | {"layout": layouts.spelt(laid_out)},
    )
