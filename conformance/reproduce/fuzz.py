"""Look for failures that the cases miss. It is seeded, and no part of the gate."""

import hashlib
import shlex
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import hypothesis.strategies
from hypothesis.configuration import set_hypothesis_home_dir

from ...exporters.registry import ROUTES
from ...runners.registry import runtimes
from ...spec.cases import CASES
from ...spec.store import SPEC_VERSION, checksum
from ..baseline.matching import Baseline
from ..gate import Gate, require_checks
from ..plan.checks import Check, Selection, plan
from ..plan.graphs import library_versions
from ..results.report import Progress, Report, Result, base_environment, no_progress
from .strategies import trials
from .trial import Trial, load_trial

_ROUND = hypothesis.settings(
    max_examples=200,
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    verbosity=hypothesis.Verbosity.quiet,
)
_SHRINKING_SECONDS = 20


class _TimeUp(BaseException):
    """Hypothesis would take an Exception for a failure to shrink."""


class _Found(Exception):
    pass


@dataclass
class _Search:
    gate: Gate
    folder: Path
    progress: Progress
    results: dict[str, Result] = field(default_factory=dict)
    kinds: set[tuple[str | None, str, str]] = field(default_factory=set)

    def judge(self, trial: Trial) -> Result:
        known = self.gate.baseline
        result = known.apply(trial.run(self.gate, tuple(c for c, _ in known.suspects(trial.check))))
        digest = hashlib.sha256(f"{trial.check.id} {checksum(trial.problem.tensors)}".encode())
        name = f"{result.case}~{digest.hexdigest()[:8]}"
        return replace(result, id=name + result.id.removeprefix(result.case), case=name)

    def explore(self, checks: list[Check], seconds: float, seed: int) -> None:
        start = time.monotonic()
        for number in count():
            if not self._round(checks, f"{seed} {number}", start, start + seconds):
                return

    def _round(self, checks: list[Check], seed: str, start: float, end: float) -> bool:
        """Search until a new kind of failure is found and shrunk. False once time is up."""
        found: list[tuple[Trial, Result]] = []
        deadline = end
        # By index, or Hypothesis would spell out every check in the strategy's name.
        any_check = hypothesis.strategies.sampled_from(range(len(checks))).map(checks.__getitem__)

        @hypothesis.seed(seed)
        @hypothesis.settings(_ROUND)
        @hypothesis.given(trials(any_check))
        def conforms(trial: Trial) -> None:
            nonlocal deadline
            if (now := time.monotonic()) > deadline:
                raise _TimeUp
            result = self.judge(trial)
            self.progress(f"fuzzing {result.runtime}", int(now - start), int(end - start))
            if not result.failed:
                self.results[result.id] = replace(result, maps=None)
            elif _kind(result) == _kind(found[0][1]) if found else _kind(result) not in self.kinds:
                deadline = deadline if found else now + _SHRINKING_SECONDS
                found.append((trial, result))
                raise _Found

        try:
            conforms()
        except (_Found, _TimeUp, hypothesis.errors.Flaky):
            pass
        finally:
            if found:
                self._keep(*found[-1])
        return time.monotonic() < end

    def _keep(self, trial: Trial, result: Result) -> None:
        path = self.folder / f"{result.case}.safetensors"
        trial.save(path)
        self.kinds.add(_kind(result))
        self.results[result.id] = _with_rerun(result, trial, path)


def _kind(result: Result) -> tuple[str | None, str, str]:
    return result.cause, result.route, result.runtime


def _with_rerun(result: Result, trial: Trial, path: Path) -> Result:
    sizes = ", ".join(f"{name} {size}" for name, size in vars(trial.problem.sizes).items())
    detail = f"{result.detail}\n{sizes}\nsaved as {path}"
    return replace(result, detail=detail, rerun=shlex.join(["attncheck", "fuzz", str(path)]))


def fuzz(
    selection: Selection,
    baseline: Baseline,
    seconds: float,
    seed: int,
    folder: Path,
    timeout: float,
    replay: Sequence[Path] = (),
    progress: Progress = no_progress,
) -> Report:
    """Share the time between the runtimes, or, with `replay`, run those saved cases instead."""
    saved = {path: load_trial(path) for path in replay}
    named = [trial.check.runtime.partition("+")[0] for trial in saved.values()]
    selection = replace(selection, runtimes=named or selection.runtimes)
    environment: dict[str, Any] = base_environment("fuzz")
    environment |= {"spec": SPEC_VERSION, "libraries": library_versions(), "seed": seed}
    gate = Gate(baseline.for_any_case(), None, timeout, progress=progress)
    search = _Search(gate, folder, progress)
    with gate, tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
        try:
            work: dict[str, list[Check]] = {}
            for runtime in selection.candidates():
                if checks := _one_for_each_graph(plan(selection, runtime), runtime.dtypes):
                    facts = gate.probe(runtime)
                    required = bool(selection.runtimes)
                    environment["runtimes"][runtime.name] = {**facts, "required": required}
                    work |= {} if "unavailable" in facts else {runtime.name: checks}
            require_checks(selection, list(environment["runtimes"]))
            for (path, trial), name in zip(saved.items(), named, strict=True):
                if name in work:
                    result = search.judge(trial)
                    search.results[result.id] = _with_rerun(result, trial, path)
            for name, checks in ({} if saved else work).items():
                gate.prepare(runtimes()[name], checks)
                gate.graphs.close()
                search.explore(checks, seconds / len(work), seed)
        except KeyboardInterrupt:
            environment["interrupted"] = True
        finally:
            set_hypothesis_home_dir(None)
    return Report(environment, list(search.results.values()))


def _one_for_each_graph(checks: list[Check], dtypes: tuple[str, ...]) -> list[Check]:
    """A check for each graph and each form that it serves."""
    usable = (c for c in reversed(checks) if c.dtype in dtypes and not ROUTES[c.route].static)
    return list({(*check[1:], CASES[check.case].form): check for check in usable}.values())[::-1]
