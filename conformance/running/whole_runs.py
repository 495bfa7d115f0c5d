"""A whole plan through the loop, and its results as a report."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...reference.faults import FAULTS
from ...spec.store import SPEC_VERSION
from ..baseline.loading import load_baseline
from ..baseline.matching import Baseline
from ..baseline.staleness import stale_entries
from ..errors import UsageError
from ..plan.checks import Check
from ..plan.plans import Plan
from ..plan.selection import Selection
from ..plan.targets import Target
from ..reports.report import Report
from ..results.environment import Environment, this_machine
from ..results.outcome import cut_short, is_lost
from ..results.result import Result
from ..storage.files import require_writable
from .loop import Loop
from .regions import with_regions

FollowUp = Callable[[Loop, Target, list[Check]], tuple[list[Check], list[str]]]
"""Runs further checks once a target's own are done. It gives them, and remarks."""
Rerun = Callable[[Result], str | None]
"""The shell command that repeats a check, if there is one."""
_MOST_HINTS = 3


def environment_for(command: str, selection: Selection, plan: Plan) -> Environment:
    """What is known before anything runs."""
    return replace(
        this_machine(command),
        spec=SPEC_VERSION,
        selection=selection.as_document(),
        shard=selection.shard,
        owed=plan.owed,
        not_tested=tuple(_left_out(selection)),
        is_partial=bool(selection.patterns),
    )


def _left_out(selection: Selection) -> Iterator[str]:
    if selection.patterns:
        yield "what -k leaves out"
    if selection.grad is False:
        yield "gradients (--grad adds them)"
    if not selection.long and not selection.patterns:
        yield "the long tier (--long adds it)"


def other_engines(loop: Loop, plan: Plan) -> list[str]:
    started = (name for name, runtime in loop.runtimes.items() if runtime.started)
    names = ", ".join(name for name in started if name in plan.on_few_engines)
    return [f"most engines on {names} (--all-engines builds them)"] if names else []


def takes_part(loop: Loop, target: Target, required: bool) -> bool:
    """Start the target. One that cannot run keeps its checks only if somebody counts on them."""
    started = loop.start(target, required).started
    return started or required or loop.baseline.expects(target.name)


def run_plan(
    loop: Loop, plan: Plan, environment: Environment, follow_up: FollowUp | None = None
) -> Report:
    """The results as they ran, before any baseline. Ctrl-C gives those so far."""
    planned: list[Check] = []
    interrupted = False
    try:
        with loop:
            for target, checks in plan.checks.items():
                if takes_part(loop, target, target.name in plan.required):
                    planned += checks
                    loop.prepare(target, checks)
                    _designed_then_swept(loop, target, checks)
                    if follow_up:
                        further, remarks = follow_up(loop, target, checks)
                        planned += further
                        environment = environment.with_remarks(*remarks)
                    _locate(loop, target, planned)
    except KeyboardInterrupt:
        interrupted = True
    results = [loop.results[c.check_id] for c in planned if c.check_id in loop.results]
    unbuilt = other_engines(loop, plan)
    ended = replace(
        environment,
        runtimes=loop.runtimes,
        planned=len(planned),
        interrupted=interrupted,
        not_tested=(*unbuilt, *environment.not_tested),
        is_partial=environment.is_partial or bool(unbuilt),
    )
    return Report(ended, results)


def _designed_then_swept(loop: Loop, target: Target, checks: list[Check]) -> None:
    """A search for a cause is slow at the sweep's sizes. So the causes that the designed cases
    have confirmed are tried first there, and named if they reproduce the outputs."""
    designed = [check for check in checks if "sweep" not in check.tags]
    loop.execute(target, designed)
    results = (loop.results[check.check_id] for check in designed)
    new = (r.cause for r in results if r.cause in FAULTS and not loop.baseline.entry_for(r))
    hints = tuple(str(cause) for cause, _ in Counter(new).most_common(_MOST_HINTS))
    loop.execute(target, [check for check in checks if "sweep" in check.tags], hints)


def _locate(loop: Loop, target: Target, checks: list[Check]) -> None:
    """Give the new failures of the sweep their regions."""
    ours = ((c, loop.results[c.check_id]) for c in checks if c.place.runtime.name == target.name)
    new = [
        (c, result) for c, result in ours if result.failed and not loop.baseline.entry_for(result)
    ]
    if not target.builds_engines:
        for result in with_regions(new, partial(loop.try_all, target)):
            loop.results[result.check_id] = result


def baseline_to_start_from(path: Path | None, accept: str | None) -> Baseline:
    """A file that `--accept` is to write need not exist yet."""
    if accept is not None and (path is None or not accept.strip() or accept.startswith("-")):
        raise UsageError("--accept takes a reason, and needs --baseline FILE")
    if accept and path:
        require_writable(path)
    return load_baseline(None if accept and path and not path.exists() else path)


def after_accepting(
    path: Path, old: Baseline, runs: Sequence[Report], reason: str
) -> tuple[Baseline, str]:
    """The baseline with these failures in it, and a line on what changed."""
    if any(any(cut_short(run.context, run.results)) for run in runs):
        return old, f"{path} is unchanged, since the run was not complete."
    from ..baseline.accept import accept

    added, trimmed = accept(path, old, [result for run in runs for result in run.results], reason)
    return load_baseline(path), f"{path}: {added} entries added, {trimmed} trimmed or removed."


def judged_by(baseline: Baseline, environment: Environment, result: Result, rerun: Rerun) -> Result:
    if is_lost(environment, result):  # It decides the exit status as it stands.
        return result
    result = baseline.apply(result)
    return replace(result, rerun=rerun(result)) if result.deviates else result


def final_report(as_ran: Report, baseline: Baseline, rerun: Rerun) -> Report:
    """With the baseline applied, and one cause named for each failure."""
    stale = stale_entries(baseline.team.known, as_ran.results)
    environment = replace(
        as_ran.context,
        baseline=tuple(entry.as_document() for entry in baseline.team.known),
        stale_entries=tuple(map(str, stale)),
    )
    results = [judged_by(baseline, environment, result, rerun) for result in as_ran.results]
    return Report(environment, results)
