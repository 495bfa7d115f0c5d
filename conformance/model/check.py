"""The whole check of one file: survey it, run it on each runtime, and judge what came out."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...runners.base import Fallback, Options, Refused, RunnerError
from ...runners.registry import runtimes as registered
from ...spec.artefacts import Artefact
from ..cache import default_cache
from ..errors import UsageError, require_known
from ..processes.child import WorkerDied
from ..processes.runtimes import RuntimeOpener, probe
from ..processes.worker import DEFAULT_TIMEOUT, Worker
from ..results.environment import RuntimeInfo, this_machine
from ..results.ids import CheckId, Label, Place
from ..results.report import Report
from ..results.result import Result
from .causes import Finding
from .messages import Entry, Request, Survey, Verdict, remotely
from .observe import Observation, observe_runtime
from .ports import PADDINGS
from .samples import feed, unpadded
from .saving import read_inputs, save_inputs
from .trials import Trial, plan_trials

StrPath = str | os.PathLike[str]
# A worker that holds more weights than this gives its memory back while the runtimes run.
_LARGE_BYTES = 2**27
_GRAPH = "graph"
"""In place of a runtime, for what is found without one."""
_EMPTY_ROW = (
    "A query with no visible key gets an average of V, where PyTorch's SDPA gives zeros."
    " Only padded tokens differ."
)


def check_model(
    path: StrPath,
    runtimes: Sequence[str] = (),
    *,
    against: StrPath | None = None,
    inputs: StrPath | Mapping[str, Any] | None = None,
    roles: Mapping[str, str] | None = None,
    sizes: Mapping[str, int] | None = None,
    causal: bool | None = None,
    padding: Sequence[str] = (),
    save: StrPath | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Report:
    """Check the attention in an ONNX file. The arguments are the options of `attncheck model`.

    The report's `exit_status` is 0 if the file passes. Bad input raises UsageError.
    """
    named = list(dict.fromkeys([runtimes] if isinstance(runtimes, str) else runtimes))
    require_known("runtime", named, registered())
    require_known("padding", padding, PADDINGS)
    if pytorch := [name for name in named if registered()[name].takes is Artefact.CALL]:
        raise UsageError(f"{pytorch[0]} does not run ONNX files")
    if any(not 0 < size <= 2**20 for size in (sizes or {}).values()):
        raise UsageError(f"a size must be between 1 and {2**20:,}")
    given = inputs or {} if isinstance(inputs, Mapping | None) else read_inputs(Path(inputs))
    request = Request(
        Path(path),
        find_spec("onnxruntime") is not None,
        Path(against) if against else None,
        dict(roles or {}),
        dict(sizes or {}),
        causal,
        tuple(padding) or PADDINGS,
        {name: np.asarray(array) for name, array in given.items()},
    )
    options, environment = Options(default_cache()), this_machine("model")
    with Worker(timeout) as analyst, Worker(timeout) as prober, ThreadPoolExecutor(1) as pool:
        probing = pool.submit(_probe_all, prober, named, options)
        try:
            survey: Survey = analyst.call(remotely, "survey", "survey", request)
        except BaseException as error:
            prober.close()
            if not isinstance(error, WorkerDied):
                raise
            died = _died(error)
            return Report(environment, [_result(request, "unknown", _GRAPH, "load", "", died)])
        runtimes_here = probing.result()
        chosen = [name for name, runtime in runtimes_here.items() if runtime.started]
        environment = replace(
            environment,
            runtimes=runtimes_here,
            model={
                "path": str(path),
                "files": survey.files,
                "sites": survey.sites,
                "causal": survey.signature.causal,
            },
            remarks=tuple(survey.remarks),
        )
        plain = [
            _result(request, survey.dtype, _GRAPH, "structure", fault.cause, _failed(fault))
            for fault in survey.faults
        ]
        if not survey.signature.outputs or not chosen:
            return Report(environment, plain)
        if survey.weight_bytes > _LARGE_BYTES:
            analyst.restart()
        run = _Run(request, survey, options, timeout)
        for name in chosen:
            run.observe(name, required=name in named)
        entries = list(run.judge(analyst))
    return Report(environment, run.results(entries, Path(save) if save else None) + plain)


def _probe_all(worker: Worker, named: list[str], options: Options) -> dict[str, RuntimeInfo]:
    found: dict[str, RuntimeInfo] = {}
    for name in named or [n for n, r in registered().items() if r.takes is Artefact.ONNX]:
        if not named and name == "onnx-reference" and any(r.started for r in found.values()):
            found[name] = RuntimeInfo({}, skipped="it is slow")
            continue
        runtime = registered()[name]
        found[name] = probe(worker, RuntimeOpener(name, options), runtime.install, bool(named))
        if found[name].started and runtime.environment:
            worker.restart()  # Its settings must not carry over to the next.
        if not named and name == "ort-webgpu" and " CPU" in found[name].about.get("device", ""):
            found[name] = replace(found[name], skipped="it has only a software adapter here")
    worker.close()
    return found


class _Run:
    def __init__(self, request: Request, survey: Survey, options: Options, timeout: float) -> None:
        self.request, self.survey, self.options, self.timeout = request, survey, options, timeout
        self.trials = plan_trials(survey.signature)
        self.seen: dict[Trial, dict[str, Observation]] = {trial: {} for trial in self.trials}
        self.unjudged: list[Entry] = []

    def observe(self, name: str, required: bool) -> None:
        """Run every trial on one runtime, which has the machine's memory to itself."""
        survey, done = self.survey, 0
        arguments = (name, self.options, self.request.path, survey.dtype, survey.signature)
        try:
            with Worker(self.timeout) as worker:
                for seen in worker.stream(observe_runtime, *arguments, self.trials):
                    if seen.flaw and isinstance(seen.flaw.error, Fallback):
                        raise seen.flaw.error
                    self.seen[self.trials[done]][name] = seen
                    done += 1
            return
        except WorkerDied as error:
            verdict = _died(error)
        except RunnerError as error:
            # A runtime that nobody asked for need not know every operator.
            gating = required or (name == "ort-cpu" and isinstance(error, Refused))
            verdict = Verdict("unsupported", detail=str(error), compared=False)
            if gating and isinstance(error, Fallback | Refused):
                cause = "fallback" if isinstance(error, Fallback) else "refused"
                verdict = replace(verdict, status="fail", finding=Finding(cause))
            else:
                verdict = replace(verdict, note=f"It cannot run this file: {str(error)[-300:]}")
        load = Trial("load", "", "run", unpadded(survey.signature))
        self.unjudged.append((name, self.trials[done] if done else load, verdict))

    def judge(self, analyst: Worker) -> Iterator[Entry]:
        arguments = (self.request, self.survey.signature, self.seen)
        try:
            yield from analyst.stream(remotely, "judge", "judge", *arguments)
        except WorkerDied as error:
            died = _died(error)
            yield _GRAPH, self.trials[0], died
        yield from self.unjudged

    def results(self, entries: list[Entry], folder: Path | None) -> list[Result]:
        ran = {name: seen.ran for name, seen in self.seen[self.trials[0]].items()}
        places: dict[str, str] = {}
        saved: dict[str, str] = {}
        results = []
        for runtime, trial, verdict in entries:
            finding = verdict.finding
            if finding and finding.cause == "runtime-differs" and verdict.witness:
                if runtime not in places:
                    places[runtime] = self._locate(runtime, trial)
                verdict = replace(verdict, finding=replace(finding, place=places[runtime]))
            if folder and finding and verdict.witness and finding.diagnosis not in saved:
                saved[finding.diagnosis] = line = self._save(folder, trial, verdict)
                verdict = replace(verdict, detail=f"{verdict.detail}\n{line}")
            averaging = any(
                site.get("empty_row") == "an average of V" for site in self.survey.sites
            )
            if trial.scenario == "all-padding row" and verdict.status == "pass" and averaging:
                verdict = replace(verdict, note=_EMPTY_ROW)
            result = _result(
                self.request, self.survey.dtype, runtime, trial.scenario, trial.name, verdict
            )
            results.append(replace(result, ran=ran.get(runtime, {})))
        return results

    def _locate(self, runtime: str, trial: Trial) -> str:
        arguments = (self.request, self.survey.signature, runtime, self.options, trial.first)
        try:
            with Worker(self.timeout) as worker:
                place = worker.call(remotely, "judge", "locate_on_runtime", *arguments)
        except (RunnerError, WorkerDied):
            place = None
        return f", first at {place}" if place else ", though at no site once those are exposed"

    def _save(self, folder: Path, trial: Trial, verdict: Verdict) -> str:
        assert verdict.finding
        assert verdict.witness
        samples = trial.others if trial.kind == "cache" else (verdict.witness,)
        if verdict.ratio is not None:
            samples = (trial.first, *(s for s in samples if s is not trial.first))
        stem = f"{self.request.path.stem}-{verdict.finding.cause}"
        try:
            paths = [save_inputs(folder, stem, feed(self.survey.signature, s)) for s in samples]
        except OSError as error:
            return f"the inputs could not be saved in {folder}: {error.strerror}"
        return f"inputs: {', '.join(map(str, paths))}"


def _failed(finding: Finding) -> Verdict:
    return Verdict("fail", finding, detail=finding.detail or None, compared=False)


def _died(error: WorkerDied) -> Verdict:
    return Verdict("error", Finding("crash"), detail=str(error), compared=False)


def _result(
    request: Request, dtype: str, runtime: str, scenario: str, name: str, verdict: Verdict
) -> Result:
    case = "-".join(f"{scenario} {name}".split())
    finding = verdict.finding
    words = ["attncheck", "model", str(request.path)]
    words += ["--runtime", runtime] * (runtime in registered())
    words += ["--against", str(request.against)] * bool(request.against)
    words += [word for pair in request.roles.items() for word in ("--role", "=".join(pair))]
    words += [word for axis, n in request.sizes.items() for word in ("--size", f"{axis}={n}")]
    if request.paddings != PADDINGS:
        words += [word for style in request.paddings for word in ("--padding", style)]
    words += {None: [], True: ["--causal"], False: ["--no-causal"]}[request.causal]
    return Result(
        CheckId(case, Place(Label(request.path.stem), Label(runtime), dtype)),
        tags=(scenario, *_TAGS.get(scenario, ()), *["cross"] * ("cross" in name)),
        route="model",
        status=verdict.status,
        ratio=verdict.ratio,
        diagnosis=finding.diagnosis if finding else verdict.detail,
        cause=finding.cause if finding else None,
        remedy=finding.remedy if finding else None,
        detail=verdict.detail if finding else None,
        note=verdict.note,
        compared=verdict.compared,
        rerun=shlex.join(words),
    )


_TAGS = {
    **dict.fromkeys(("right padding", "left padding", "holed padding"), ("padding",)),
    "all-padding row": ("padding", "all-masked"),
}
