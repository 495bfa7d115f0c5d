"""The whole check of one file: survey it, run it on each runtime, and judge what came out."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from ...runners.base import Fallback, Refused, RunnerError
from ...runners.cuda import may_be_sticky
from ..errors import UsageError
from ..processes.child import WorkerDied
from ..processes.worker import Worker
from ..reports.report import Report
from ..results.environment import RuntimeInfo, this_machine
from ..results.progress import Progress
from ..results.result import GRAPH
from . import worker_calls
from .analysts import analyst_for, working_ahead
from .evaluate.observation import Observation
from .findings import causes
from .findings.causes import Cause
from .findings.finding import Finding
from .reporting import coverage, listing
from .reporting.conclusion import Conclusion, in_trial
from .reporting.results import offer_of_repair, result_of
from .reporting.witnesses import with_saved_inputs
from .request import Request
from .runtimes import giving_up, must_take_any_file, opener, probe_all
from .scenarios.registry import plan_trials
from .scenarios.samples import Sample
from .scenarios.trial import Trial
from .survey.facts import Survey
from .verdict.verdicts import Verdict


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
        with analyst_for(self.request, self.timeout) as analyst, Worker(self.timeout) as runner:
            self._survey_and_start(analyst, runner)
            survey = self.survey
            if survey is None or not survey.signature.outputs or not self.started:
                return
            paddings = self.request.paddings(survey.signature)
            trials = plan_trials(survey.signature, paddings, self.request.against is not None)
            self.trial_count = len(trials)
            seen: dict[Trial, dict[str, Observation]] = {trial: {} for trial in trials}
            with working_ahead(analyst, self.request, survey.signature, trials) as analysis:
                for runtime in self.started:
                    for trial, observation in self._observe(
                        runner, runtime, survey, trials
                    ).items():
                        seen[trial][runtime] = observation
            self._conclude(analyst, analysis, list(seen.values()))
            self._locate_runtime_faults(survey)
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

    def _survey_and_start(self, analyst: Worker, runner: Worker) -> None:
        """The runtimes are tried, and the first loads the file, while the analyst surveys it."""
        request = self.request
        with ThreadPoolExecutor(1) as thread:
            try:
                probing = thread.submit(probe_all, runner, request.runtimes)
                # No runtime is given a file that cannot be read, or that is past a limit.
                if dtype := analyst.call(worker_calls.dtype_of, request.path):
                    thread.submit(self._load_early, runner, probing, dtype)
                self.survey = analyst.call(worker_calls.survey_file, request)
                self.runtimes = probing.result()
            except WorkerDied as death:
                runner.close()
                self.cut_short.append(Conclusion(GRAPH, "load", "", *giving_up(GRAPH, True, death)))
            except BaseException:
                runner.close()  # Or the thread would be waited for.
                raise

    def _load_early(
        self, runner: Worker, probing: Future[dict[str, RuntimeInfo]], dtype: str
    ) -> None:
        started = [name for name, runtime in probing.result().items() if runtime.started]
        with suppress(WorkerDied):  # It will die again at its first trial, and be reported then.
            if started:
                runner.call(worker_calls.load_early, opener(started[0]), self.request.path, dtype)

    def _observe(
        self, runner: Worker, name: str, survey: Survey, trials: list[Trial]
    ) -> dict[Trial, Observation]:
        """Every trial on one runtime, in a process of its own."""
        seen: dict[Trial, Observation] = {}
        try:
            while len(seen) < len(trials):
                self._observe_in_one_process(runner, name, survey, trials[len(seen) :], seen)
                runner.restart()
        except (RunnerError, WorkerDied) as error:
            runner.restart()
            ending = giving_up(name, self.runtimes[name].required, error)
            if seen:
                self.cut_short.append(in_trial(name, trials[len(seen)], *ending))
            else:
                self.cut_short.append(Conclusion(name, "load", "", *ending))
        return seen

    def _observe_in_one_process(
        self,
        runner: Worker,
        name: str,
        survey: Survey,
        trials: list[Trial],
        seen: dict[Trial, Observation],
    ) -> None:
        """It stops early after an error that may have left the GPU unusable."""
        call = worker_calls.run_trials
        is_bound = must_take_any_file(name, self.runtimes[name].required)
        with closing(runner.stream(call, opener(name), self.request.path, survey, trials)) as found:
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
        self, analyst: Worker, analysis: Future[None], seen: list[dict[str, Observation]]
    ) -> None:
        try:
            analysis.result()
            for conclusion in analyst.stream(worker_calls.conclude_trials, seen):
                self.judged.append(conclusion)
                self._advance("judging", len(self.judged), sum(map(len, seen)))
        except WorkerDied as death:
            self.cut_short.append(Conclusion(GRAPH, "judging", "", *giving_up(GRAPH, True, death)))

    def _locate_runtime_faults(self, survey: Survey) -> None:
        """Each runtime that is blamed is asked once where it goes wrong."""
        found: dict[str, Finding] = {}
        for index, each in enumerate(self.judged):
            is_blamed = each.finding is not None and each.finding.cause == causes.RUNTIME_DIFFERS
            if is_blamed and each.trial and each.runtime in self.runtimes:
                if each.runtime not in found:
                    found[each.runtime] = self._runtime_fault(each.runtime, survey, each.trial)
                self.judged[index] = replace(each, finding=found[each.runtime])

    def _runtime_fault(self, runtime: str, survey: Survey, trial: Trial) -> Finding:
        call, path = worker_calls.locate_on_runtime, self.request.path
        try:
            with Worker(self.timeout) as worker:
                return worker.call(call, opener(runtime), path, survey.signature, trial)
        except (RunnerError, WorkerDied):
            return Finding(causes.RUNTIME_DIFFERS, "an output")
