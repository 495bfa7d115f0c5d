"""What workers are asked. ONNX's libraries are imported inside, so the parent never loads them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ...runners.base import RunnerError, Session
from ..processes.runtimes import RuntimeOpener
from .evaluate.observation import Observation, observe, remembering
from .findings.causes import Cause
from .findings.changes import Change, Spared
from .findings.finding import Finding
from .interface.signature import Signature
from .reporting.conclusion import Conclusion
from .reporting.evidence import Evidence
from .request import Request
from .scenarios.feeds import feed
from .scenarios.samples import Sample
from .scenarios.trial import Trial
from .survey.facts import Survey

if TYPE_CHECKING:
    from .analysis import Analysis

_loaded_early: dict[tuple[RuntimeOpener, Path], Session] = {}
_analyses: list["Analysis"] = []
"""These two hold what one call leaves for a later one."""


def survey_file(request: Request) -> Survey:
    from .survey.surveying import survey

    return survey(request)


def forget_files() -> None:
    """For a process that outlives one check."""
    from .evaluate.stepper import stepper_for
    from .original.opening import forget_originals

    stepper_for.cache_clear()
    _analyses.clear()
    forget_originals()


def dtype_of(path: Path) -> str | None:
    """None if the file has nothing to run."""
    from .evaluate.stepper import stepper_for

    network = stepper_for(path).network
    return network.dtype if network.may_attend() else None


def load_early(runtime: RuntimeOpener, path: Path, dtype: str) -> None:
    """While the file is surveyed. An error is left for `run_trials` to meet and report."""
    _loaded_early.clear()
    with suppress(RunnerError):
        _loaded_early[runtime, path] = runtime.load(path, dtype)


def run_trials(
    runtime: RuntimeOpener, path: Path, survey: Survey, trials: list[Trial]
) -> Iterator[Observation]:
    """On the user's own file, untouched."""
    signature = survey.signature
    session = cache(
        lambda: _loaded_early.pop((runtime, path), None) or runtime.load(path, survey.dtype)
    )
    outputs_of = remembering(lambda sample: session().run(feed(signature, sample)))
    has_run = False
    for trial in trials:
        seen = observe(signature, trial, session().run, outputs_of)
        seen.ran.update(session().ran())
        yield seen
        error = seen.flaw.error if seen.flaw else None
        if error is None:
            has_run = True
        elif has_run:  # After a refusal, OpenVINO refuses inputs that it took before.
            session.cache_clear()
            # The error's frames would keep the old session in memory.
            error.__traceback__ = error.__cause__ = error.__context__ = None


def begin_analysis(request: Request, signature: Signature, trials: list[Trial]) -> None:
    from .analysis import Analysis

    _analyses[:] = [Analysis(request, signature, trials)]


def work_ahead(trial: int) -> None:
    _analyses[0].work_ahead(trial)


def conclude_trials(seen: list[dict[str, Observation]]) -> Iterator[Conclusion]:
    return _analyses.pop().conclude(seen)


def locate_on_runtime(
    runtime: RuntimeOpener, path: Path, signature: Signature, trial: Trial
) -> Finding:
    from .evaluate.oracle import Oracle
    from .evaluate.stepper import stepper_for
    from .locate.on_runtime import explain_runtime

    return explain_runtime(Oracle(stepper_for(path), signature), runtime, trial)


def evidence_on_runtime(
    runtime: RuntimeOpener, request: Request, survey: Survey, failure: Conclusion
) -> Evidence | None:
    from .analysis import evidence

    run = cache(lambda: runtime.load(request.path, survey.dtype).run)
    return evidence(request, survey.signature, failure, lambda tensors: run()(tensors))


def curable_causes(request: Request, signature: Signature, causes: list[Cause]) -> list[Cause]:
    from .fixing.rewriting import curable

    return curable(request, signature, causes)


def rewrite_file(
    request: Request,
    signature: Signature,
    causes: list[Cause],
    failing: tuple[Sample, ...],
    draft: Path,
    data_name: str,
) -> tuple[list[Change], dict[Cause, str]]:
    from .fixing.rewriting import rewrite

    return rewrite(request, signature, causes, failing, draft, data_name)


def copy_file(source: Path, draft: Path, data_name: str) -> None:
    from .fixing.rewriting import copy

    copy(source, draft, data_name)


def compare_files(
    old: Path, new: Path, signature: Signature, samples: tuple[Sample, ...], spared: list[Spared]
) -> str:
    from .fixing.comparing import disagreement, is_spared

    untouched = (sample for sample in samples if all(is_spared(sample, each) for each in spared))
    return disagreement(old, new, signature, untouched)


def time_files(
    runtime: RuntimeOpener, paths: list[Path], signature: Signature, dtype: str
) -> dict[Path, float]:
    from .fixing.comparing import run_times

    return run_times(runtime, paths, signature, dtype)
