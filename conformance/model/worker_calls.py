"""What workers are asked. ONNX's libraries are imported inside, so the parent never loads them."""

from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

from ..processes.runtimes import RuntimeOpener
from .evaluate.observation import Observation, observe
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


def survey_file(request: Request) -> Survey:
    from .survey.surveying import survey

    return survey(request)


def forget_files() -> None:
    """For a process that outlives one check."""
    from .evaluate.stepper import stepper_for
    from .original.opening import forget_originals

    stepper_for.cache_clear()
    forget_originals()


def run_trials(
    runtime: RuntimeOpener, path: Path, survey: Survey, trials: list[Trial]
) -> Iterator[Observation]:
    """On the user's own file, untouched."""
    signature = survey.signature
    session = cache(lambda: runtime.load(path, survey.dtype))
    outputs_of = lru_cache(2)(lambda sample: session().run(feed(signature, sample)))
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


def conclude_trials(
    request: Request, signature: Signature, seen: dict[Trial, dict[str, Observation]]
) -> Iterator[Conclusion]:
    from .analysis import conclude

    return conclude(request, signature, seen)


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
