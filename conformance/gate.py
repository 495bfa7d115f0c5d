"""The gate: every selected check on every selected runtime. The CLI and pytest both drive this."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from ..runners.base import Options, Runner, Runtime
from ..spec.store import SPEC_VERSION
from .baseline.matching import Baseline, load_baseline
from .cache import default_cache
from .errors import UsageError
from .judging.naming import settle
from .plan.checks import Check, Selection, plan
from .plan.folders import Bundle
from .plan.graphs import Graphs, library_versions
from .processes.pool import Pool, default_jobs
from .processes.runtimes import probe, runner_for
from .processes.worker import DEFAULT_TIMEOUT
from .results.report import Progress, Report, Result, base_environment, no_progress
from .running.jobs import Engine


class Gate:
    """Holds the workers and graphs between checks."""

    def __init__(
        self,
        baseline: Baseline,
        jobs: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        build_only: bool = False,
        progress: Progress = no_progress,
    ) -> None:
        self.baseline, self.timeout, self.progress = baseline, timeout, progress
        self.jobs = jobs or default_jobs()
        self.options = Options(default_cache(), threads=1, build_only=build_only)
        self.graphs = Graphs(default_cache(), self.jobs, progress)
        self.facts: dict[str, dict[str, str]] = {}
        self.results: dict[str, Result] = {}
        self._engine: tuple[str, Engine] | None = None
        self._pools = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pools.close()
        self.graphs.close()
        default_cache().trim()

    def engine(self, runtime: Runtime) -> Engine:
        """One runtime's workers live at a time, which bounds memory and keeps GPU stacks apart."""
        if not self._engine or self._engine[0] != runtime.name:
            self._pools.close()
            pool = self._pools.enter_context(Pool(self.jobs, self.timeout))
            engine = Engine(
                pool, self.graphs, self.opener, self.baseline, self.progress, self.results
            )
            self._engine = runtime.name, engine
        return self._engine[1]

    def opener(self, label: str) -> Callable[[], Runner]:
        name, _, variant = label.partition("+")
        return partial(runner_for, name, replace(self.options, variant=variant))

    def probe(self, runtime: Runtime) -> dict[str, str]:
        if runtime.name not in self.facts:
            self.progress(f"starting {runtime.name}", 0, 1)
            worker = self.engine(runtime).pool.workers[0]
            self.facts[runtime.name] = probe(worker, runtime.name, self.options)
        return self.facts[runtime.name]

    def prepare(self, runtime: Runtime, checks: Sequence[Check]) -> None:
        """Export, in parallel, the graphs that these checks will need."""
        if "unavailable" not in self.probe(runtime):
            self.graphs.prepare(c.signature for c in checks if c.dtype in runtime.dtypes)

    def execute(self, runtime: Runtime, checks: Sequence[Check]) -> None:
        """Put each check's result, before any baseline, in `results`."""
        reason = self.probe(runtime).get("unavailable")
        runnable = []
        for check in checks:
            if reason:
                self.results[check.id] = check.result("unavailable", diagnosis=reason)
            elif check.dtype not in runtime.dtypes:
                limit = f"{runtime.name} has no {check.dtype} kernels"
                self.results[check.id] = check.result("unsupported", diagnosis=limit)
            else:
                runnable.append(check)
        self.engine(runtime).run(runnable)

    def verdict(self, check: Check) -> Result:
        result = self.baseline.apply(self.results[check.id])
        if result.status in ("pass", "unsupported", "unavailable"):
            return result
        flags = f"--runtime {result.runtime}" + " --dtype tf32" * (check.dtype == "tf32")
        flags += " --build-only" * self.options.build_only
        return replace(result, rerun=f"attncheck run {flags} -k {shlex.quote(check.id)} -v")


def run(
    pattern: str | None = None,
    *,
    runtimes: Sequence[str] = (),
    routes: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    strict: bool = False,
    baseline: Path | str | None = None,
    long: bool = False,
    shard: tuple[int, int] = (1, 1),
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    build_only: bool = False,
    source: Path | str | None = None,
    progress: Progress = no_progress,
) -> Report:
    """Run the gate. The arguments are those of `attncheck run`. Ctrl-C gives the results so far."""
    selection = Selection(pattern, runtimes, routes, dtypes, long, shard=shard)
    if build_only and not (runtimes and all(name.startswith("tensorrt") for name in runtimes)):
        raise UsageError("--build-only goes with --runtime tensorrt or --runtime tensorrt-rtx")
    known = load_baseline(Path(baseline) if baseline else None)
    bundle = Bundle(Path(source)) if source else None
    environment: dict[str, Any] = {
        **base_environment("run"),
        "spec": SPEC_VERSION,
        "libraries": bundle.index.libraries if bundle else library_versions(),
        "selection": {
            "pattern": pattern,
            "runtimes": sorted(runtimes),
            "routes": list(routes),
            "dtypes": list(dtypes),
            "long": long,
        },
        "shard": list(shard),
        "baseline": [asdict(entry) for entry in known.team.known],
        "strict": strict,
        "build_only": build_only,
    }
    checks: list[Check] = []
    with Gate(known, jobs, timeout, build_only, progress) as gate:
        try:
            for runtime in selection.candidates():
                planned = plan(selection, runtime)
                if not (planned := bundle.take(planned, gate.graphs) if bundle else planned):
                    continue
                facts = gate.probe(runtime)
                environment["runtimes"][runtime.name] = {**facts, "required": bool(runtimes)}
                if "unavailable" not in facts or runtimes or known.expects(runtime.name):
                    checks += planned
                    gate.prepare(runtime, planned)
                    gate.graphs.close()
                    gate.execute(runtime, planned)
        except KeyboardInterrupt:
            environment["interrupted"] = True
        else:
            require_checks(selection, list(environment["runtimes"]))
    results = [gate.verdict(check) for check in checks if check.id in gate.results]
    environment["stale_entries"] = [line for _, _, line in known.stale(results)]
    whole = selection == Selection(None, runtimes, (), (), long) and len(results) == len(checks)
    if whole and (unseen := ", ".join(known.unseen(results))):
        environment["remarks"] = [f"Known deviations that did not occur here: {unseen}."]
    return Report(environment, settle(results))


def require_checks(selection: Selection, with_checks: list[str]) -> None:
    if selection.shard != (1, 1):  # A shard may be empty as long as the whole is not.
        whole = replace(selection, shard=(1, 1))
        with_checks = [runtime.name for runtime in whole.candidates() if plan(whole, runtime)]
    idle = [name for name in selection.runtimes if name not in with_checks]
    if idle or not with_checks:
        where = f" on {', '.join(idle)}" if idle else ""
        hint = "-k takes a tag, or part of an id, which is case/route/runtime/dtype"
        raise UsageError(f"the selection matches no check{where}; {hint}")
