"""Which checks there are: each case, by each route that can express it, on a target."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from ...exporters.registry import ROUTES
from ...exporters.route import Route, Signature
from ...runners.registry import runtimes
from ...spec import sweep
from ...spec.artefacts import Artefact, Layouts
from ...spec.case import Case
from ...spec.cases import CASES
from ...spec.catalogue import case_named, find_case
from ...spec.dtypes import DEFAULT_DTYPES
from ...spec.problem import Problem
from ..errors import UsageError, unknown
from ..results.ids import CheckId, Label, Place, is_selected, matcher
from ..results.result import Result, Status
from .selection import Selection
from .targets import ANY_RUNTIME, Target, runtime_target

WARM_UP = "warm-up"
"""The relation of the cases that are run again after a first call with one token."""
NAN_QUERY = "nan-query"
"""That of the cases that are run again with NaN in one query."""


class Purpose(NamedTuple):
    """All that judging needs of a case besides its inputs, so the case need not be registered."""

    tags: tuple[str, ...]
    clause: str
    catches: str
    relation: str


class Check(NamedTuple):
    check_id: CheckId
    signature: Signature
    purpose: Purpose
    problem: Problem | None = None
    """Inputs that are judged against the reference on the spot. None is the case's own."""
    layouts: Layouts = ()
    """For a call: how its operands lie in memory, if not as the case has them."""
    is_a_probe: bool = False
    """Only its status is wanted, and no cause."""

    @property
    def id(self) -> str:
        return str(self.check_id)

    @property
    def case(self) -> str:
        return self.check_id.case

    @property
    def place(self) -> Place:
        return self.check_id.place

    @property
    def tags(self) -> tuple[str, ...]:
        return self.purpose.tags

    @property
    def session(self) -> tuple[Place, Signature]:
        """Checks for which this is equal run on one loaded graph."""
        return self.place, self.signature

    def result(self, status: Status, **fields: Any) -> Result:
        fields.setdefault("clause", self.purpose.clause)
        return Result(self.check_id, self.tags, self.place.route.name, status, **fields)


@cache
def purpose_of(case: Case) -> Purpose:
    return Purpose(case.tags, case.clause, case.catches, case.relation)


def checks_for(selection: Selection, target: Target) -> list[Check]:
    """The selected checks of every shard, with those that share a session side by side."""
    dtypes = selection.dtypes or DEFAULT_DTYPES
    checks: list[Check] = []
    for route in ROUTES.values():
        if not _suits(route, target, selection.routes):
            continue
        graphs: dict[tuple[Signature, str], list[Case]] = defaultdict(list)
        for case in _cases(selection, target, route):
            if case.form.features & target.lacks:
                continue
            for graph in zip(route.signatures(case, dtypes), dtypes, strict=False):
                graphs[graph].append(case)
        for (signature, dtype), members in graphs.items():
            for label in target.labels:
                place = Place(Label(route.label), label, dtype)
                checks += [Check(CheckId(c.name, place), signature, purpose_of(c)) for c in members]
    if patterns := selection.patterns:
        return [c for c in checks if any(is_selected(c.check_id, c.tags, p) for p in patterns)]
    return checks


def _cases(selection: Selection, target: Target, route: Route) -> list[Case]:
    """A pattern that starts with a case's name, as an id does, selects it from any tier."""
    starts = [pattern.partition("/")[0] if "/" in pattern else "" for pattern in selection.patterns]
    named = {name: find_case(name) for name in starts}
    if named and all(named.values()):
        return list(filter(None, named.values()))

    def wanted(case: Case) -> bool:
        if "long" in case.tags and not selection.long:
            return False
        return not (case.form.grad and selection.grad is False)

    usual = {case.name: case for case in (*CASES.values(), *_sweep(selection, target, route))}
    chosen = {name: case for name, case in usual.items() if wanted(case)}
    return list(filter(None, (chosen | named).values()))


def _sweep(selection: Selection, target: Target, route: Route) -> list[Case]:
    """Exported folders hold none of it, as its inputs would take gigabytes."""
    if target is ANY_RUNTIME or not route.is_swept:
        return []
    pairs, rest = sweep.tiers()
    cases = [*pairs, *rest] if target.takes_whole_sweep or selection.long else pairs
    if not route.sweeps_instead:
        return cases
    return [sweep.hidden_otherwise(case, route.sweeps_instead, target.lacks) for case in cases]


def _suits(route: Route, target: Target, chosen: tuple[str, ...]) -> bool:
    if chosen and not any(map(Label(route.label).answers_to, chosen)):
        return False
    if route.gives is Artefact.CALL and route.label not in target.calls:
        return False
    meant = target is ANY_RUNTIME or bool(matcher(route.runtimes)(target.name))
    return meant and route.gives is target.takes


def find(text: str, target: Target | None = None) -> Check:
    """The check with exactly this id. A kernel's needs its target."""
    wanted = CheckId.parse(text)
    if not find_case(wanted.case):
        raise UsageError(unknown("case", wanted.case, CASES))
    route, runtime, dtype = wanted.place
    is_a_call = route in ROUTES and ROUTES[route].gives is Artefact.CALL
    if not target and is_a_call and runtime.name not in runtimes():
        raise UsageError(f"if {runtime.name} is a kernel, add --kernel FILE.py:{runtime.name}")
    selection = Selection((text,), () if target else (runtime.name,), (route,), (dtype,))
    for check in checks_for(selection, target or runtime_target(runtime.name)):
        if check.check_id == wanted:
            return check
    raise UsageError(f"there is no check {text}: that route and runtime do not take this case")


def with_problem(check: Check, problem: Problem) -> Check | None:
    """The same check on other inputs, or None if its route cannot take their sizes."""
    case = replace(case_named(check.case), sizes=problem.sizes)
    found = ROUTES[check.place.route].signatures(case, [check.place.dtype])
    # The other properties need the sizes of their own case, and a single run shows their faults.
    purpose = check.purpose
    if purpose.relation not in (WARM_UP, NAN_QUERY):
        purpose = purpose._replace(relation="")
    return check._replace(signature=found[0], purpose=purpose, problem=problem) if found else None


def runs_on_the_same_graph(check: Check, problem: Problem) -> bool:
    if problem.sizes == (check.problem or case_named(check.case)).sizes:
        return True
    other = with_problem(check, problem)
    return other is not None and other.signature == check.signature


def check_like(check: Check, case: Case) -> Check | None:
    """Another case in the same place, or None if the route cannot express it."""
    found = ROUTES[check.place.route].signatures(case, [check.place.dtype])
    return Check(CheckId(case.name, check.place), found[0], purpose_of(case)) if found else None
