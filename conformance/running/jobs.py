"""Checks that share a session, taken through one worker. A crash or a hang costs one check."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...runners.base import RunnerError
from ...runners.cuda import may_be_sticky
from ...spec.artefacts import Call
from ..judging.judge import judge, not_run
from ..judging.sessions import shared_session
from ..plan.checks import Check
from ..processes.child import WorkerDied, WorkerHung
from ..processes.runtimes import Opener
from ..processes.worker import Worker
from ..results.result import NOT_RUN, Result


@dataclass(frozen=True)
class Job:
    opener: Opener
    graph: bytes | Call
    checks: list[Check]
    suspects: list[tuple[str, ...]]
    """For each check, the causes that a baseline expects of it."""

    @property
    def inputs(self) -> object:
        """It is equal for jobs that take the same cases by another variant or route."""
        return self.checks[0].place.dtype, tuple(check.case for check in self.checks)

    @property
    def may_crash(self) -> bool:
        return any("load-crash" in causes or "crash" in causes for causes in self.suspects)

    def from_index(self, index: int) -> "Job":
        return replace(self, checks=self.checks[index:], suspects=self.suspects[index:])


class Loaded:
    """A worker's word that the graph has loaded, so that a death after it is a check's doing."""


def judge_job(job: Job) -> Iterator[Loaded | Result]:
    """Runs in a worker."""
    first = job.checks[0]
    session = shared_session(job.opener, job.graph, first.place.dtype, first.signature.form)
    try:
        session.load()
    except RunnerError as error:
        yield from (not_run(check, error) for check in job.checks)
        return
    yield Loaded()
    for check, suspects in zip(job.checks, job.suspects, strict=True):
        yield judge(check, session, suspects)


@dataclass
class Patience:
    """Gives up on a target that only ever crashes or hangs."""

    most_deaths: float
    deaths_in_a_row: int = 0
    """Not counting those that a baseline foresaw."""

    @property
    def exhausted(self) -> bool:
        return self.deaths_in_a_row >= self.most_deaths


def survive(worker: Worker, job: Job, patience: Patience) -> Iterator[Result]:
    """A result for each check, however often the worker dies. It stops if the worker is closed."""
    loading_kills = "load-crash" in job.suspects[0]
    while job.checks and not patience.exhausted:
        done, loaded = 0, False
        try:
            for reply in worker.stream(judge_job, job):
                if isinstance(reply, Loaded):
                    loaded, loading_kills = True, False
                    continue
                done, patience.deaths_in_a_row = done + 1, 0
                yield reply
                if _spoils_the_process(reply):
                    break  # An unfinished stream ends its worker.
        except WorkerDied as death:
            if worker.closed:
                return
            if done == len(job.checks):
                return
            victim = _died(job.checks[done], death, loaded)
            if not loading_kills and victim.cause not in job.suspects[done]:
                patience.deaths_in_a_row += 1
            # A graph that kills its loader twice, or as a baseline foresaw, would every time.
            lost = job.checks[done:] if loading_kills else [job.checks[done]]
            yield from (_died(check, death, loaded) for check in lost)
            done, loading_kills = done + len(lost), not loaded
        job = job.from_index(done)
    for check in job.checks:
        diagnosis = f"not run, since {patience.most_deaths} checks in a row crashed or hung"
        yield check.result("error", cause=NOT_RUN, diagnosis=diagnosis)


def _spoils_the_process(result: Result) -> bool:
    # A runtime that has lost track of a shape may have written past a buffer.
    overrun = result.cause in ("wrong-shape", "property-warm-up") and result.route != "direct"
    return overrun or may_be_sticky(result.detail or "")


def _died(check: Check, death: WorkerDied, loaded: bool) -> Result:
    if isinstance(death, WorkerHung):
        cause, diagnosis = "time-out", "the check timed out"
    elif loaded:
        cause, diagnosis = "crash", "the process crashed"
    else:
        cause, diagnosis = "load-crash", "the process crashed while loading the graph"
    return check.result("error", cause=cause, diagnosis=diagnosis, detail=str(death))
