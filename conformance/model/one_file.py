"""The whole check of one file: survey it, run it on each runtime, and judge what came out."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ...runners.base import Fallback, Refused, RunnerError
from ...runners.cuda import may_be_sticky
from ..errors import UsageError
from ..processes.child import WorkerDied
from ..processes.worker import InProcess, Worker
from ..reports.report import Report
from ..results.environment import RuntimeInfo, this_machine
from ..results.progress import Progress
from . import worker_calls
from .against import Live
from .evaluate.observation import Observation
from .findings import causes
from .findings.causes import Cause
from .findings.finding import Finding
from .reporting import coverage, listing
from .reporting.conclusion import GRAPH, Conclusion, in_trial
from .reporting.results import offer_of_repair, result_of
from .reporting.witnesses import with_saved_inputs
from .request import Request
from .runtimes import giving_up, must_take_any_file, opener, probe_all
from .scenarios.registry import plan_trials
from .scenarios.samples import Sample
from .scenarios.trial import Trial
from .survey.facts import Survey
from .verdict.verdicts import Verdict

_LARGE_BYTES = 2**27
"""A worker that holds more weights than this gives its memory back while the runtimes run."""


@contextmanager
def analyst_for(request: Request, timeout: float) -> Iterator[Worker]:
    """It evaluates the graph and the original. A live module cannot be sent to a worker."""
    if isinstance(request.against, Live):
        try:
            yield InProcess()
        finally:
            worker_calls.forget_files()
    else:
        with Worker(timeout) as worker:
            yield worker


def _make_room(analyst: Worker, survey: Survey) -> None:
    if survey.weight_bytes > _LARGE_BYTES:
        analyst.restart()


class FileCheck:
    """It keeps what it has found so far, so that a report can be made however it ends."""

    def __init__(
        self, request: Request, timeout: float, progress: Progress, offers_repairs: bool = True
    ) -> None:
        self.request, self.timeout, self.progress = request, timeout, progress
        self.survey: Survey | None = None
        self.runtimes: dict[str, RuntimeInfo] = {}
        self.ran: dict[str, dict[str, str]] = {}
        self.judged: list[Conclusion] = []
        self.cut_short: list[Conclusion] = []
        self.is_interrupted, self.trial_count = False, 0
        self.offers_repairs = offers_repairs
        self.curable: list[Cause] = []

    @property
    def started(self) -> list[str]:
        return [name for name, runtime in self.runtimes.items() if runtime.started]

    @property
    def causes(self) -> list[Cause]:
        conclusions = (each.finding for each in (*self.judged, *self.cut_short))
        findings = (*(self.survey.faults if self.survey else ()), *filter(None, conclusions))
        return list(dict.fromkeys(finding.cause for finding in findings))

    @property
    def failing_samples(self) -> tuple[Sample, ...]:
        failures = (each for each in self.judged if each.finding and each.trial)
        return tuple(dict.fromkeys(each.trial.first for each in failures if each.trial))

    @property
    def passing_samples(self) -> tuple[Sample, ...]:
        passes = (each for each in self.judged if each.verdict.status == "pass")
        samples = dict.fromkeys(each.trial.first for each in passes if each.trial)
        failing = self.failing_samples
        return tuple(sample for sample in samples if sample not in failing)

    def run(self, survives_bad_input: bool) -> None:
        """Among several files, one that cannot be read must not cost the verdicts of the rest."""
        try:
            self._run()
        except KeyboardInterrupt:
            self.is_interrupted = True
        except UsageError as error:
            if not survives_bad_input:
                raise
            finding = Finding(causes.BAD_INPUT, str(error))
            self.cut_short.append(
                Conclusion(GRAPH, "load", "", Verdict("error", compared=False), finding)
            )

    def _run(self) -> None:
        self._advance("reading", 0, 1)
        with analyst_for(self.request, self.timeout) as analyst:
            self._survey_and_probe(analyst)
            survey = self.survey
            if survey is None or not survey.signature.outputs or not self.started:
                return
            _make_room(analyst, survey)
            paddings = self.request.paddings(survey.signature)
            trials = plan_trials(survey.signature, paddings, self.request.against is not None)
            self.trial_count = len(trials)
            seen: dict[Trial, dict[str, Observation]] = {trial: {} for trial in trials}
            for runtime in self.started:
                for trial, observation in self._observe(runtime, survey, trials).items():
                    seen[trial][runtime] = observation
            self._conclude(analyst, survey, seen)
            self._locate_runtime_faults(analyst, survey)
            if self.offers_repairs and self.causes:
                with suppress(WorkerDied):  # The verdict stands without the offer.
                    call = worker_calls.curable_causes
                    self.curable = analyst.call(call, self.request, survey.signature, self.causes)

    def report(self, save_in: Path | None) -> Report:
        request, survey = self.request, self.survey
        environment = replace(
            this_machine("model"),
            runtimes=self.runtimes,
            interrupted=self.is_interrupted,
            model={"path": str(request.path)},
        )
        conclusions = self.judged + self.cut_short
        if survey:
            environment = replace(
                environment,
                model=listing.model_document(request, survey),
                remarks=(
                    *listing.remarks(request, survey),
                    *offer_of_repair(request, self.curable),
                ),
                owed=coverage.owed(request, survey.signature),
                not_tested=coverage.not_tested(request, survey),
            )
            if save_in:
                stem = request.path.stem
                conclusions = list(with_saved_inputs(conclusions, survey.signature, save_in, stem))
            failed = Verdict("fail", compared=False)
            conclusions += [
                Conclusion(GRAPH, "structure", fault.cause.id, failed, fault)
                for fault in survey.faults
            ]
        results = [result_of(each, request, survey, self.started) for each in conclusions]
        return Report(environment, [replace(r, ran=self.ran.get(r.runtime, {})) for r in results])

    def _advance(self, stage: str, done: int, total: int) -> None:
        self.progress(f"{self.request.path.name}: {stage}", min(done, total), total)

    def _survey_and_probe(self, analyst: Worker) -> None:
        # The prober is closed first, or the thread would be waited for.
        with ThreadPoolExecutor(1) as thread, Worker(self.timeout) as prober:
            probing = thread.submit(probe_all, prober, self.request.runtimes)
            try:
                self.survey = analyst.call(worker_calls.survey_file, self.request)
            except WorkerDied as death:
                self.cut_short.append(Conclusion(GRAPH, "load", "", *giving_up(GRAPH, True, death)))
            else:
                self.runtimes = probing.result()

    def _observe(self, name: str, survey: Survey, trials: list[Trial]) -> dict[Trial, Observation]:
        """Every trial on one runtime, which has the machine's memory to itself."""
        seen: dict[Trial, Observation] = {}
        try:
            while len(seen) < len(trials):
                self._observe_in_one_worker(name, survey, trials[len(seen) :], seen)
        except (RunnerError, WorkerDied) as error:
            ending = giving_up(name, self.runtimes[name].required, error)
            if seen:
                self.cut_short.append(in_trial(name, trials[len(seen)], *ending))
            else:
                self.cut_short.append(Conclusion(name, "load", "", *ending))
        return seen

    def _observe_in_one_worker(
        self, name: str, survey: Survey, trials: list[Trial], seen: dict[Trial, Observation]
    ) -> None:
        """It stops early after an error that may have left the GPU unusable."""
        call = worker_calls.run_trials
        is_bound = must_take_any_file(name, self.runtimes[name].required)
        with Worker(self.timeout) as worker:
            found = worker.stream(call, opener(name), self.request.path, survey, trials)
            for trial, observation in zip(trials, found, strict=False):
                error = observation.flaw.error if observation.flaw else None
                cannot_start = isinstance(error, Refused) and not seen and not is_bound
                if error and (cannot_start or isinstance(error, Fallback)):
                    raise error
                seen[trial] = observation
                self._advance(name, len(seen), self.trial_count)
                self.ran.setdefault(name, observation.ran)
                if error and may_be_sticky(str(error)):
                    return

    def _conclude(
        self, analyst: Worker, survey: Survey, seen: dict[Trial, dict[str, Observation]]
    ) -> None:
        call = worker_calls.conclude_trials
        try:
            for conclusion in analyst.stream(call, self.request, survey.signature, seen):
                self.judged.append(conclusion)
                self._advance("judging", len(self.judged), sum(map(len, seen.values())))
        except WorkerDied as death:
            self.cut_short.append(Conclusion(GRAPH, "judging", "", *giving_up(GRAPH, True, death)))

    def _locate_runtime_faults(self, analyst: Worker, survey: Survey) -> None:
        """Each runtime that is blamed is asked once where it goes wrong."""
        found: dict[str, Finding] = {}
        for index, each in enumerate(self.judged):
            is_blamed = each.finding is not None and each.finding.cause == causes.RUNTIME_DIFFERS
            if is_blamed and each.trial and each.runtime in self.runtimes:
                if each.runtime not in found:
                    _make_room(analyst, survey)
                    found[each.runtime] = self._runtime_fault(each.runtime, survey, each.trial)
                self.judged[index] = replace(each, finding=found[each.runtime])

    def _runtime_fault(self, runtime: str, survey: Survey, trial: Trial) -> Finding:
        call, path = worker_calls.locate_on_runtime, self.request.path
        try:
            with Worker(self.timeout) as worker:
                return worker.call(call, opener(runtime), path, survey.signature, trial)
        except (RunnerError, WorkerDied):
            return Finding(causes.RUNTIME_DIFFERS, "an output")
