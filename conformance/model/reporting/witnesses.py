"""Saving the inputs that show a failure."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ..interface.signature import Signature
from ..npz import save_inputs
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample
from ..scenarios.trial import Trial
from ..verdict.verdicts import GraphIsFlawed, RunIsFlawed, Verdict
from .conclusion import Conclusion


def with_saved_inputs(
    conclusions: Iterable[Conclusion], signature: Signature, folder: Path, stem: str
) -> Iterator[Conclusion]:
    """Once for each finding. The files are named in the finding's detail."""
    done = set()
    for each in conclusions:
        finding, trial = each.finding, each.trial
        samples = _samples(trial, each.verdict) if trial else []
        if finding and samples and finding.diagnosis not in done:
            done.add(finding.diagnosis)
            line = _saved(signature, samples, folder, f"{stem}-{finding.cause.id}")
            finding = replace(finding, detail=f"{finding.detail}\n{line}".strip())
        yield replace(each, finding=finding)


def _samples(trial: Trial, verdict: Verdict) -> list[Sample]:
    if verdict.witness is None:
        return []
    samples = list(trial.others) if trial.passes_caches_on else [verdict.witness]
    shows_alone = isinstance(verdict.symptom, GraphIsFlawed | RunIsFlawed)
    return samples if shows_alone else list(dict.fromkeys([trial.first, *samples]))


def _saved(signature: Signature, samples: list[Sample], folder: Path, stem: str) -> str:
    try:
        paths = [save_inputs(folder, stem, feed(signature, sample)) for sample in samples]
    except OSError as error:
        return f"the inputs could not be saved in {folder}: {error.strerror}"
    return f"inputs: {', '.join(map(str, dict.fromkeys(paths)))}"
