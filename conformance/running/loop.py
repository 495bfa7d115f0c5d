"""The one run loop. `run`, `kernel`, `fuzz`, `repro` and pytest all hand their checks to it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Self

from ...runners.base import RunnerError
from ..baseline.matching import Baseline
from ..cache import default_cache
from ..errors import UsageError
from ..plan.checks import Check
from ..plan.graphs import Graphs, NoGraph
from ..plan.targets import Target
from ..processes.child import WorkerDied
from ..processes.pool import Pool, Resources
from ..processes.runtimes import probe
from ..processes.worker import InProcess, Worker
from ..results.environment import RuntimeInfo
from ..results.ids import CheckId
from ..results.progress import Progress, no_progress
from ..results.result import NO_EXPORTER, Result
from .jobs import Job, Patience, survive

MOST_DEATHS_IN_A_ROW = 10


class Loop:
    """Holds the workers and the graphs between checks."""

    def __init__(
        self,
        baseline: Baseline,
        resources: Resources,
        progress: Progress = no_progress,
        most_deaths: float = MOST_DEATHS_IN_A_ROW,
    ) -> None:
        self.baseline, self.resources, self.progress = baseline, resources, progress
        self.graphs = Graphs(resources.jobs, progress)
        self.runtimes: dict[str, RuntimeInfo] = {}
        self.results: dict[CheckId, Result] = {}
        """As they ran, before any baseline. An interrupted run keeps what it had."""
        self._most_deaths = most_deaths
        self._current: tuple[Target, Pool, Patience] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._end_workers()
        self.graphs.close()
        default_cache().trim()

    def start(self, target: Target, required: bool) -> RuntimeInfo:
        """Find out whether the target works here. It must precede its checks."""
        if target.name not in self.runtimes:
            self.progress(f"starting {target.name}", 0, 1)
            pool, _ = self._workers_for(target)
            if target.is_users_code:
                # It is slow to import, so all the workers do that at once.
                pool.each(lambda worker, _: _import(worker, target), pool.workers)
            self.runtimes[target.name] = probe(
                pool.workers[0], target.opener, target.install, required
            )
        return self.runtimes[target.name]

    def prepare(self, target: Target, checks: Sequence[Check]) -> None:
        """Export in parallel the graphs that these checks will need, and let the exporters go."""
        if self.runtimes[target.name].started:
            self.graphs.prepare(c.signature for c in checks if c.place.dtype in target.dtypes)
            self.graphs.close()

    def execute(self, target: Target, checks: Sequence[Check], hints: tuple[str, ...] = ()) -> None:
        """Put each check's result in `results`. `hints` are causes to try before a search."""
        total = len(self.results) + len(checks)
        alike: dict[object, list[Job]] = defaultdict(list)
        for _, members in groupby(checks, key=lambda check: check.session):
            work = self._job_or_results(target, list(members), hints)
            if isinstance(work, Job):
                alike[work.inputs].append(work)
            else:
                self.results.update((result.check_id, result) for result in work)
        pool, patience = self._workers_for(target)

        def run(worker: Worker, jobs: list[Job]) -> None:
            """Those with the same inputs go to one worker, which computes each golden once."""
            for job in jobs:
                for result in survive(worker, job, patience):
                    self.results[result.check_id] = result
            self.progress(target.name, len(self.results), total)

        # A crash costs a worker all that it has loaded, so those that are foreseen come first.
        pool.each(
            run, sorted(alike.values(), key=lambda jobs: not any(job.may_crash for job in jobs))
        )

    def try_one(self, target: Target, check: Check) -> Result:
        """The result of a check on inputs of its own. It is not kept, as others share its id."""
        self.execute(target, [check])
        return self.results.pop(check.check_id)

    def try_all(self, target: Target, checks: list[Check]) -> list[Result]:
        """For checks that are no part of the plan. Their results are not kept."""
        kept, self.results = self.results, {}
        try:
            self.prepare(target, checks)
            self.execute(target, checks)
            return [self.results[check.check_id] for check in checks]
        finally:
            self.results = kept

    def worker_of(self, target: Target) -> Worker:
        return self._workers_for(target)[0].workers[0]

    def _job_or_results(
        self, target: Target, checks: list[Check], hints: tuple[str, ...]
    ) -> Job | list[Result]:
        """For checks that share a session: the work to do, or why there is none."""
        _, runtime, dtype = checks[0].place
        if (reason := self.runtimes[target.name].unavailable) is not None:
            return [check.result("unavailable", diagnosis=reason) for check in checks]
        if dtype not in target.dtypes:
            limit = f"{target.name} has no {dtype} kernels"
            return [check.result("unsupported", diagnosis=limit) for check in checks]
        graph = self.graphs[checks[0].signature]
        if isinstance(graph, NoGraph):
            return [_not_exported(check, graph) for check in checks]
        suspects = [self.baseline.suspects(check.check_id) + hints for check in checks]
        return Job(target.openers[runtime.variant], graph, checks, suspects)

    def _workers_for(self, target: Target) -> tuple[Pool, Patience]:
        """One target's workers live at a time, which bounds memory and keeps GPU stacks apart."""
        if not self._current or self._current[0].name != target.name:
            self._end_workers()
            pool = Pool([InProcess()]) if target.in_process else self._resources_for(target).pool()
            self._current = target, pool, Patience(self._most_deaths)
        return self._current[1:]

    def _resources_for(self, target: Target) -> Resources:
        if target.times_kernels and self.resources.jobs is None:
            return replace(self.resources, jobs=1)
        return self.resources

    def _end_workers(self) -> None:
        if self._current:
            self._current[1].close()
            self._current = None


def _import(worker: Worker, target: Target) -> None:
    try:
        with suppress(RunnerError):  # The probe reports a device that does not work.
            worker.call(target.opener.describe)
    except WorkerDied as death:
        raise UsageError(f"cannot import the kernel {target.name}: {death}") from None


def _not_exported(check: Check, why: NoGraph) -> Result:
    if why.cause == NO_EXPORTER:
        return check.result("unavailable", cause=NO_EXPORTER, diagnosis=why.message)
    if why.cause == "crash":
        return check.result(
            "error", cause=why.cause, diagnosis="the process crashed", detail=why.message
        )
    diagnosis = "the export fails, or gives a graph that is not valid ONNX"
    return check.result("fail", cause=why.cause, diagnosis=diagnosis, detail=why.message)
