"""Look for failures that the cases miss. It is seeded, and no part of the gate."""

import hashlib
import math
import shlex
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from hypothesis.configuration import set_hypothesis_home_dir

from ...exporters.registry import ROUTES
from ...spec.cases import CASES
from ...spec.store import SPEC_VERSION, checksum
from ..baseline.matching import Baseline
from ..plan.checks import Check
from ..plan.graphs import library_versions
from ..plan.plans import Plan, Restriction, make_plan
from ..plan.selection import Selection
from ..plan.targets import Target, runtime_targets
from ..processes.pool import Resources
from ..reports.report import Report
from ..results.demands import ByPlace, Demand
from ..results.environment import this_machine
from ..results.ids import DRAWN, CheckId
from ..results.progress import Progress
from ..results.result import Result
from ..running.loop import Loop
from .saved_cases import load_case, save_case
from .search import Find, Search


def _can_be_fuzzed(check: Check) -> bool:
    """Some inputs must be codes, positions, gates or small, which a draw would not be."""
    form = check.signature.form
    is_dynamic = not ROUTES[check.place.route].static and check.case in CASES
    is_particular = (
        form.quantised or form.position_ids or form.placing or form.rule or form.performer
    )
    return is_dynamic and not is_particular


_DYNAMIC_GRAPHS = Restriction(
    _can_be_fuzzed,
    "only designed cases on graphs with dynamic shapes can be fuzzed, and none is selected",
)


class Fuzzer:
    def __init__(self, baseline: Baseline, resources: Resources, progress: Progress) -> None:
        # Shrinking a crash makes many in a row.
        self._loop = Loop(baseline.for_other_inputs(), resources, most_deaths=math.inf)
        self._loop.graphs.progress = self._progress = progress
        self._results: dict[CheckId, Result] = {}

    def search(self, selection: Selection, seconds: float, seed: int, folder: Path) -> Report:
        """Share the time between the runtimes, and between the things that were named."""
        plan = make_plan(selection, runtime_targets(selection.runtimes), _DYNAMIC_GRAPHS)
        with tempfile.TemporaryDirectory() as scratch:
            set_hypothesis_home_dir(scratch)
            try:
                report = self._report(plan.owed, partial(self._search, plan, seconds, seed, folder))
            finally:
                set_hypothesis_home_dir(None)
        return Report(replace(report.context, seed=seed), report.results)

    def replay(self, paths: Sequence[Path]) -> Report:
        """Run saved cases. Each is owed a comparison."""
        saved = {path: load_case(path) for path in paths}
        names = [check.place.runtime.name for check in saved.values()]
        targets = {target.name: target for target in runtime_targets(names)}

        def work() -> None:
            for (path, check), name in zip(saved.items(), names, strict=True):
                self._loop.start(targets[name], required=True)
                self._keep(path, Find(check, self._judge(targets[name], check)))

        return self._report(tuple(Demand(pattern=check.id) for check in saved.values()), work)

    def _report(self, owed: tuple[Demand, ...], work: Callable[[], None]) -> Report:
        environment = replace(
            this_machine("fuzz"),
            spec=SPEC_VERSION,
            libraries=library_versions(),
            owed=owed,
            is_partial=True,
        )
        try:
            with self._loop:
                work()
        except KeyboardInterrupt:
            environment = replace(environment, interrupted=True)
        return Report(replace(environment, runtimes=self._loop.runtimes), [*self._results.values()])

    def _search(self, plan: Plan, seconds: float, seed: int, folder: Path) -> None:
        shares: list[tuple[Target, list[Check]]] = []
        for target, checks in plan.checks.items():
            if self._loop.start(target, target.name in plan.required).started:
                runnable = ByPlace(c for c in checks if c.place.dtype in target.dtypes)
                chosen = (_one_for_each_graph([*runnable.of(demand)]) for demand in plan.owed)
                shares += [(target, members) for members in chosen if members]
        for target, members in shares:
            self._loop.prepare(target, members)
            self._explore(target, members, seconds / len(shares), seed, folder)

    def _explore(
        self, target: Target, checks: list[Check], seconds: float, seed: int, folder: Path
    ) -> None:
        start = time.monotonic()

        def judge(check: Check) -> Result:
            self._progress(f"fuzzing {target.name}", int(time.monotonic() - start), int(seconds))
            result = self._judge(target, check)
            if not result.failed:
                self._results[result.check_id] = replace(result, maps=None)
            return result

        def keep(find: Find) -> None:
            save_case(path := folder / f"{find.failure.case}.safetensors", find.check)
            self._keep(path, find)

        Search(judge, keep).explore(checks, seconds, seed)

    def _judge(self, target: Target, check: Check) -> Result:
        """Under an id of its own, which holds a digest of the inputs."""
        assert check.problem
        result = self._loop.baseline.apply(self._loop.try_one(target, check))
        digest = hashlib.sha256(f"{check.id} {checksum(check.problem.tensors)}".encode())
        name = f"{check.case}{DRAWN}{digest.hexdigest()[:8]}"
        return replace(result, check_id=CheckId(name, check.place))

    def _keep(self, path: Path, find: Find) -> None:
        check, result = find
        assert check.problem
        lines = (result.detail, str(check.problem.sizes), f"saved as {path}")
        rerun = shlex.join(["attncheck", "fuzz", str(path)])
        detail = "\n".join(filter(None, lines))
        self._results[result.check_id] = replace(result, detail=detail, rerun=rerun)


def _one_for_each_graph(checks: list[Check]) -> list[Check]:
    """The first check of each graph and each form that it serves."""
    firsts: dict[object, Check] = {}
    for check in checks:
        firsts.setdefault((check.session, CASES[check.case].form), check)
    return list(firsts.values())
