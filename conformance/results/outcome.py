"""The one rule: what was owed and what was compared decide the exit status.

Every command that gives verdicts ends here, and so does pytest.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .demands import ByPlace, Demand
from .environment import Environment, Shortfall
from .result import NO_EXPORTER, Result

PASSED, FAILED, UNAVAILABLE, INTERRUPTED = 0, 1, 3, 130


class Outcome(NamedTuple):
    status: int
    reason: str


def outcome(environment: Environment, results: Sequence[Result]) -> Outcome:
    counts = Counter(result.status for result in results)
    failure = None
    if failed := counts["fail"] + counts["error"]:
        failure = f"{failed} of {len(results)} checks failed"
    elif environment.strict and counts["known"]:
        failure = f"--strict does not accept the {counts['known']} known deviations"
    elif environment.strict and (stale := environment.stale_entries):
        failure = f"--strict does not accept {len(stale)} stale baseline entries"
    success = "no new failure" if counts["known"] else "no failure"
    return decide(shortfalls(environment, results), failure, success)


def decide(short: Sequence[Shortfall], failure: str | None, success: str) -> Outcome:
    """Nothing passes while anything that was owed is short."""

    def reasons(kind: str) -> str:
        return "; ".join(shortfall.reason for shortfall in short if shortfall.kind == kind)

    if reason := reasons("interrupted"):
        return Outcome(INTERRUPTED, reason)
    if reason := reasons("unavailable"):
        return Outcome(UNAVAILABLE, reason)
    if failure or short:
        return Outcome(FAILED, failure or reasons("not-compared"))
    return Outcome(PASSED, success)


def shortfalls(environment: Environment, results: Sequence[Result]) -> list[Shortfall]:
    found = [*environment.unmet, *cut_short(environment, results)]
    if not found:  # Otherwise what was not compared is only their consequence.
        found += _not_compared(environment, results)
    return list(dict.fromkeys(found))


def cut_short(environment: Environment, results: Sequence[Result]) -> Iterator[Shortfall]:
    """The ways in which a job did not get through its own checks."""
    if environment.interrupted:
        yield Shortfall("interrupted", "interrupted; these are the results so far")
        return
    lost = [result for result in results if is_lost(environment, result)]
    for name, runtime in environment.runtimes.items():
        if runtime.required and runtime.unavailable is not None:
            yield Shortfall("unavailable", f"{name} cannot run here")
        elif mine := [result for result in lost if result.runtime == name]:
            reason = f"{name} became unavailable for {len(mine)} checks: {mine[0].diagnosis}"
            yield Shortfall("unavailable", reason)
    if (missing := (environment.planned or 0) - len(results)) > 0:
        yield Shortfall("not-compared", f"{missing} checks were planned and have no result")


def is_lost(environment: Environment, result: Result) -> bool:
    """Whether a runtime that was required, or that had started, was not there for this check."""
    if result.status != "unavailable" or result.cause == NO_EXPORTER or environment.build_only:
        return False
    runtime = environment.runtimes.get(result.runtime)
    return runtime is not None and (runtime.required or runtime.started)


def _not_compared(environment: Environment, results: Sequence[Result]) -> list[Shortfall]:
    if not any(result.compared for result in results):
        if environment.build_only and not any(result.failed for result in results):
            return [Shortfall("unavailable", "graphs were prepared, but no output was judged")]
        return [Shortfall("not-compared", "nothing was compared")]
    required = [Demand(runtime=n) for n, found in environment.runtimes.items() if found.required]
    by_place, is_shard = ByPlace(results), environment.shard[1] > 1
    unmet: list[Demand] = []
    for demand in (*required, *environment.owed):
        if any(wider.includes(demand) for wider in unmet):
            continue
        if any(result.compared for result in by_place.of(demand)):
            continue
        # A shard may by chance hold none of a demand's checks, or only a graph that is known to
        # be refused. The merged results answer for those.
        members = list(by_place.of(demand))
        if is_shard and (not members or any(result.deviates for result in members)):
            continue
        unmet.append(demand)
    return [Shortfall("not-compared", f"nothing was compared {demand}") for demand in unmet]
