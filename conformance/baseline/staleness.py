"""Entries that a run shows to be needed no longer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

from ...runners.parameters import CONVENTIONS
from ...runners.registry import runtimes
from ...spec.artefacts import Artefact
from ...spec.cases import CASES
from ...spec.catalogue import MOVED, find_case
from ..plan.checks import checks_for
from ..plan.selection import Selection
from ..plan.targets import Target, runtime_target, runtime_targets
from ..results.demands import ByPlace
from ..results.ids import CheckId, Label, Place, matcher
from ..results.result import GRAPH, Result
from .entries import Entry, Patterns, names_runtime
from .matching import Baseline


@dataclass(frozen=True)
class Stale:
    entry: Entry
    idle_cases: tuple[str, ...]
    """The patterns among its `cases` that it no longer needs."""
    covers_a_check: bool

    @property
    def wholly(self) -> bool:
        return len(self.idle_cases) == len(self.entry.cases)

    def __str__(self) -> str:
        if not self.covers_a_check:
            return f"{self.entry}: it matches no check"
        what = "it" if self.wholly else ", ".join(self.idle_cases)
        return f"{self.entry}: {what} no longer fails in that way"


@cache
def every_check(runtime: str) -> dict[Place, dict[str, None]]:
    """The cases that any selection could run on this runtime or kernel, the long tier included."""
    kernel = Target(runtime, Artefact.CALL, calls=tuple(CONVENTIONS.values()))
    target = runtime_target(runtime) if runtime in runtimes() else kernel
    checks = ByPlace(checks_for(Selection(dtypes=target.dtypes, long=True), target))
    return {place: {c.case: None for c in listed} for place, listed in checks.places.items()}


def stale_entries(entries: Sequence[Entry], results: Sequence[Result]) -> Iterator[Stale]:
    """A case is idle only if every check that the entry covers for it was compared."""
    if not entries:
        return
    compared = {result.check_id: result for result in results if result.compared}
    ran = {result.check_id for result in results}
    known = [label for target in runtime_targets(()) for label in target.labels]
    kernels = {r.check_id.place.runtime for r in results if r.runtime not in runtimes()}
    for entry in entries:
        if entry.models:
            yield from _of_models(entry, results)
            continue
        labels = kernels if entry.is_about_kernels else known
        named = _runtimes_named(entry.runtimes, tuple(labels))
        if entry.is_about_kernels and not named:
            continue
        scope = partial(_scope, entry, named)
        idle = tuple(
            case
            for case in entry.cases
            if all(c in compared and not entry.accepts(compared[c]) for c in scope(case))
            # Only a run shows which cases are moved.
            and (MOVED not in case or not ran.isdisjoint(scope(case)))
        )
        if idle:
            yield Stale(entry, idle, covers_a_check=any(any(scope(case)) for case in entry.cases))


@cache
def _runtimes_named(patterns: Patterns, labels: tuple[Label, ...]) -> list[str]:
    fitting = (label for label in labels if any(names_runtime(p, label) for p in patterns))
    return list(dict.fromkeys(label.name for label in fitting))


def _scope(entry: Entry, names: list[str], pattern: str) -> Iterator[CheckId]:
    """The checks that one of the entry's cases covers. The first few usually settle the matter."""
    is_generated = pattern not in CASES and find_case(pattern)  # It can be run by its name.
    for name in names:
        fitting = [pattern] if is_generated or pattern in CASES else _cases_fitting(name, pattern)
        for place, cases in every_check(name).items() if fitting else ():
            if entry.covers_place(place):
                yield from (CheckId(c, place) for c in fitting if is_generated or c in cases)


@cache
def _cases_fitting(runtime: str, pattern: str) -> list[str]:
    return list(filter(matcher(pattern), _cases_on(runtime)))


@cache
def _cases_on(runtime: str) -> dict[str, None]:
    return {case: None for cases in every_check(runtime).values() for case in cases}


def _of_models(entry: Entry, results: Sequence[Result]) -> Iterator[Stale]:
    """A case is idle only if it was judged in every place that the entry names, and passed."""
    ours = [result for result in results if result.is_of_a_model]
    judged = [r for r in ours if r.status == "pass" or r.deviates]

    def was_judged(case: str, model: str, runtime: str) -> bool:
        of_file = [r for r in judged if matcher(model)(r.check_id.place.route)]
        if runtime == GRAPH:  # What is read from the graph gives a result only if it fails.
            return any(result.compared for result in of_file)
        return any(matcher(case)(r.case) and matcher(runtime)(r.runtime) for r in of_file)

    needed = {result.case for result in ours if entry.accepts(result)}
    idle = tuple(
        case
        for case in entry.cases
        if not any(map(matcher(case), needed))
        and all(was_judged(case, *place) for place in product(entry.models, entry.runtimes))
    )
    if idle and any(matcher(*entry.dtypes)(result.dtype) for result in judged):
        yield Stale(entry, idle, covers_a_check=True)


def not_seen(baseline: Baseline, results: Sequence[Result]) -> list[str]:
    """The ids of the known faults whose checks all passed."""
    used = {result.known_as for result in results}
    statuses: dict[str, set[str]] = defaultdict(set)
    unused = Baseline(tuple(e for e in baseline.entries if e.id and e.id not in used))
    for result in (result for result in results if result.compared):
        for entry in unused.covering(result.check_id):
            statuses[entry.id].add(result.status)
    return [name for name, seen in statuses.items() if seen == {"pass"}]
