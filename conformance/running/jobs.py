"""Take checks through workers, so that a crash or a hang costs one check and the run goes on."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from ...runners.base import Runner
from ..baseline.matching import Baseline
from ..plan.checks import Check
from ..plan.graphs import Export, Graphs
from ..processes.pool import Pool
from ..processes.worker import Worker, WorkerDied
from ..results.report import Progress, Result

MOST_DEATHS_IN_A_ROW = 10
"""After this many, a runtime that only ever crashes or hangs is given up."""
# These leave a CUDA context unusable, so every later check in the process would fail too.
_STICKY = re.compile(
    "illegal (memory access|instruction)|misaligned address|device-side assert|launch failure"
)


@dataclass(frozen=True)
class Job:
    """Cases that share a session."""

    first: Check
    cases: tuple[str, ...]
    graph: bytes
    runner: Callable[[], Runner]
    """Returns the same runner every time in one process."""
    suspects: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The causes that a baseline expects, each with its cases. Trying them first saves a search."""


def run_job(job: Job) -> Iterator[Result | None]:
    from ..judging.judge import judge_job  # Only workers need the reference.

    return judge_job(job)


@dataclass
class Engine:
    """Runs the checks of one runtime."""

    pool: Pool
    graphs: Graphs
    runner: Callable[[str], Callable[[], Runner]]
    """For a runtime's label, a function that opens it in a worker."""
    baseline: Baseline
    progress: Progress
    results: dict[str, Result] = field(default_factory=dict)
    """Filled as the run goes, so that an interrupted run keeps what it had."""
    deaths: int = 0

    def run(self, checks: list[Check]) -> None:
        jobs, total = [], len(self.results) + len(checks)
        for _, grouped in groupby(checks, key=lambda check: check[1:]):
            members = list(grouped)
            first, export = members[0], self.graphs[members[0].signature]
            if export.outcome == "graph":
                cases, runner = tuple(check.case for check in members), self.runner(first.runtime)
                jobs.append(Job(first, cases, export.data, runner, self.baseline.suspects(first)))
            else:
                for check in members:
                    self.results[check.id] = not_exported(check, export)

        def work(worker: Worker, job: Job) -> None:
            for result in self._survive(worker, job):
                self.results[result.id] = result
            self.progress(job.first.runtime.partition("+")[0], len(self.results), total)

        self.pool.each(work, jobs)

    def _survive(self, worker: Worker, job: Job) -> Iterator[Result]:
        done, struck = 0, any(cause == "load-crash" for cause, _ in job.suspects)
        while done < len(job.cases):
            if self.deaths >= MOST_DEATHS_IN_A_ROW:
                reason = f"not run: {MOST_DEATHS_IN_A_ROW} checks in a row crashed or hung"
                yield from (died(job.first._replace(case=c), reason) for c in job.cases[done:])
                return
            loaded = False
            try:
                for result in worker.stream(run_job, replace(job, cases=job.cases[done:])):
                    if not result:
                        loaded, struck = True, False
                        continue
                    done, self.deaths = done + 1, 0
                    yield result
                    if spoils_the_process(result):
                        break
            except WorkerDied as death:
                if worker.closed:
                    return
                self.deaths += not struck
                # A graph that kills its loader twice, or as a baseline foresaw, would every time.
                lost = job.cases[done:] if struck and not loaded else job.cases[done : done + 1]
                for case in lost:
                    yield died(job.first._replace(case=case), str(death), loaded)
                done, struck = done + len(lost), not loaded


def spoils_the_process(result: Result) -> bool:
    # A runtime that has lost track of a shape may have written past a buffer.
    overrun = result.cause in ("wrong-shape", "property-warm-up") and result.route != "direct"
    return overrun or bool(_STICKY.search(result.detail or ""))


def died(check: Check, message: str, loaded: bool = True) -> Result:
    cause, diagnosis = "crash", "the process crashed"
    if message.startswith("no answer"):
        cause, diagnosis = "time-out", "the check timed out"
    elif not loaded:
        cause, diagnosis = "load-crash", "the process crashed while loading the graph"
    return check.result("error", cause=cause, diagnosis=diagnosis, detail=message)


def not_exported(check: Check, export: Export) -> Result:
    outcome, message = export.outcome, export.data.decode()
    if outcome == "no-exporter":
        return check.result("unavailable", diagnosis=message)
    if outcome == "crash":
        return died(check, message)
    diagnosis = "the export fails, or gives a graph that is not valid ONNX"
    return check.result("fail", cause=outcome, diagnosis=diagnosis, detail=message)
