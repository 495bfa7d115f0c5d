"""From a check's id to the smallest inputs that still show its failure."""

import math
from dataclasses import replace
from pathlib import Path

from ...reference.bound import expected_and_bound
from ...spec.dtypes import Tensors
from ...spec.problem import Problem
from ...spec.sweep.points import VIEWS
from ..baseline.loading import load_baseline
from ..baseline.matching import Baseline
from ..errors import UsageError
from ..judging import layouts
from ..judging.properties import PROPERTIES
from ..kernels.loading import KernelName, kernel_target
from ..plan.checks import NAN_QUERY, Check, find, with_problem
from ..plan.graphs import NoGraph
from ..plan.inputs import problem_for
from ..plan.targets import Target, runtime_target
from ..processes.pool import Resources
from ..results.outcome import FAILED, UNAVAILABLE
from ..results.result import Result
from ..running.loop import Loop
from ..storage.files import new_folder, require_new_folder
from .saved_cases import load_case
from .shrink import shrink
from .writing import write_reproducer


class NothingToShow(Exception):
    """The check does not fail here. `status` is the exit status that says so."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def reproduce(
    what: str, folder: Path, timeout: float, kernel: str | None = None, device: str = "cpu"
) -> tuple[Problem, Result]:
    """Write a reproducer for a check's id, or for a case that the fuzzer saved."""
    if kernel:
        target = kernel_target(KernelName.parse(kernel), what, device)
        check, baseline = find(what, target), Baseline()
    else:
        check = load_case(Path(what)) if what.endswith(".safetensors") else find(what)
        target, baseline = runtime_target(check.place.runtime.name), load_baseline()
    require_new_folder(folder)
    with Loop(baseline, Resources(1, timeout), most_deaths=math.inf) as loop:
        runtime = loop.start(target, required=True)
        if not runtime.started:
            raise NothingToShow(
                f"{target.name} cannot run here: {runtime.unavailable}", UNAVAILABLE
            )
        check, failure = _failing(check, loop, target)
        if not isinstance(loop.graphs[check.signature], NoGraph):
            check, failure = shrink(check, failure, lambda smaller: loop.try_one(target, smaller))
        graph = loop.graphs[check.signature]
    if isinstance(graph, NoGraph):
        raise UsageError(f"there is no model to write, as the export fails: {graph.message}")
    told = failure
    if entry := baseline.for_other_inputs().entry_for(failure):
        told = replace(failure, diagnosis=entry.reason, remedy=entry.remedy)
    with new_folder(folder) as staged:
        write_reproducer(staged, check, told, graph, target, runtime)
    assert check.problem
    return check.problem, failure


def _failing(check: Check, loop: Loop, target: Target) -> tuple[Check, Result]:
    """The check on its own inputs, or on those of its further run that goes wrong."""
    problem = problem_for(check)
    problems = [problem]

    def record(edited: Problem) -> Tensors:
        problems.append(edited)
        exact, _ = expected_and_bound(edited)
        return {name: edited.precision.round(x) for name, x in exact.items()}

    relation = check.purpose.relation
    if relation in PROPERTIES and relation != NAN_QUERY:
        PROPERTIES[relation].run_again(problem, record, expected_and_bound(problem)[0]["out"])
    if relation in (VIEWS, layouts.FAR_STRIDES):
        wrong_layout = loop.try_one(target, check).ran.get("layout", "")
        check = check._replace(layouts=layouts.parsed(wrong_layout))
    for candidate in filter(None, (with_problem(check, each) for each in problems)):
        if (result := loop.try_one(target, candidate)).failed:
            return candidate, result
    why = f" ({result.diagnosis})" if result.diagnosis else ""
    raise NothingToShow(
        f"{check.id} does not fail here: its status is {result.status}{why}", FAILED
    )
