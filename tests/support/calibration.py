"""Outputs of correct and of faulty implementations, for the tests and the tolerance tables."""

from unittest.mock import patch

import numpy as np
from honest import KERNELS

from attncheck.conformance.judging import explain
from attncheck.conformance.judging.compare import values
from attncheck.conformance.judging.judge import judge
from attncheck.conformance.plan.checks import Check, purpose_of
from attncheck.conformance.plan.inputs import feed_for, fresh_golden, stored_golden
from attncheck.conformance.reports.groups import by_cause
from attncheck.conformance.results.ids import CheckId
from attncheck.exporters.registry import ROUTES, build
from attncheck.exporters.route import Signature
from attncheck.reference.bound import expected_and_bound
from attncheck.reference.linear import computation
from attncheck.runners.parameters import Parameters
from attncheck.runners.sdpa import KernelRunner
from attncheck.spec.cases import CASES
from attncheck.spec.dtypes import PRECISIONS

DEFAULT_CASES = [case for case in CASES.values() if "long" not in case.tags]


def honest_runs(dtype, seed):
    """(kernel, case, golden, outputs) on fresh inputs for each case that the signature can say."""
    runners = {name: KernelRunner(kernel, "cpu", {}) for name, kernel in KERNELS.items()}
    for case in DEFAULT_CASES:
        if case.form.features & Parameters().lacking("direct"):
            continue
        for signature in ROUTES["direct"].signatures(case, [dtype]):
            golden = fresh_golden(case.problem(dtype, seed))
            feed, call = feed_for(golden.problem, signature.form), build(signature)
            for name, runner in runners.items():
                yield name, case, golden, runner.load(call, dtype).run(feed)


def _rounded(outputs, problem):
    declared = problem.form.outputs
    return {
        n: x.astype(np.float32).astype(declared[n].storage(problem.dtype))
        for n, x in outputs.items()
    }


def with_fault(fault, setting, golden):
    """What an implementation with this fault returns, or None where it cannot matter."""
    fresh = computation(golden.problem, golden.rows)
    if not fault.can_matter(fresh):
        return None
    exact = fault.outputs(fresh, setting)
    with np.errstate(all="ignore"):
        return _rounded(exact, golden.problem)


def faulty_runs(fault, setting, dtype):
    """(case, golden, outputs) with the stored goldens, the cases of the fault's clause first."""
    for case in sorted(DEFAULT_CASES, key=lambda case: case.clause != fault.clause):
        golden = stored_golden(case.name, dtype)
        if (outputs := with_fault(fault, setting, golden)) is not None:
            yield case, golden, outputs


def is_a_fault(fault, dtype):
    """The spec allows rounding to the dtype, and only float16 has so small a range."""
    if fault.name in ("products-overflow", "unnormalised-output-overflows"):
        return dtype == "float16"
    if str(fault.settings[0]) in PRECISIONS:
        return PRECISIONS[fault.settings[0]].unit > PRECISIONS[dtype].unit
    return True


class BlackBox:
    """A shared session of an implementation with this fault."""

    is_a_call = False

    def __init__(self, fault):
        self.fault, self.ran = fault, {}

    def run(self, problem, layouts=()):
        exact = computation(problem)
        if self.fault.can_matter(exact):
            outputs = self.fault.outputs(exact, self.fault.settings[0])
        else:
            outputs, _ = expected_and_bound(problem)
        with np.errstate(all="ignore"):
            return _rounded(outputs, problem)

    def forget(self):
        pass

    begin_check = forget


def named_cause(fault, dtype, most=5):
    """The cause that the suite names most often for a black box with this fault, or None."""
    results = []
    for case, golden, outputs in faulty_runs(fault, fault.settings[0], dtype):
        if values(golden, outputs)[1]:
            signature = Signature("direct", case.form, dtype, (), True)
            check = Check(
                CheckId.parse(f"{case.name}/direct/box/{dtype}"), signature, purpose_of(case)
            )
            # No route has every feature, and this box takes any shape.
            with patch.object(explain, "runs_on_the_same_graph", return_value=True):
                results.append(judge(check, BlackBox(fault)))
        if len(results) == most:
            break
    groups = by_cause(result for result in results if result.status == "fail")
    return groups[0].example.cause if groups else None
