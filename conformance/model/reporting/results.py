"""Conclusions as results."""

import shlex
from collections.abc import Iterator, Sequence

from ...results.ids import CheckId, Label, Place
from ...results.result import EMULATION, GRAPH, Result
from ..against import Live
from ..findings.causes import Cause
from ..request import Request
from ..survey.facts import Survey
from .conclusion import Conclusion

_EMPTY_ROW = (
    "A query with no visible key gets an average of V, where PyTorch's SDPA gives zeros."
    " Only padded tokens differ."
)


def result_of(
    conclusion: Conclusion, request: Request, survey: Survey | None, started: Sequence[str]
) -> Result:
    """`started` are the runtimes that took part."""
    verdict, finding, runtime = conclusion.verdict, conclusion.finding, conclusion.runtime
    place = Place(Label(request.label), Label(runtime), survey.dtype if survey else "unknown")
    tags = (conclusion.scenario, *(conclusion.trial.tags if conclusion.trial else ()))
    note = verdict.note
    if "all-masked" in tags and verdict.status == "pass" and survey and _averages(survey):
        note = _EMPTY_ROW
    diagnosis, detail = None, verdict.detail
    if finding:
        diagnosis = finding.diagnosis
        detail = "\n".join(dict.fromkeys(filter(None, (detail, finding.detail)))) or None
    elif verdict.status != "pass":
        diagnosis, detail = detail, None
    # With no runtime named, the settings might ask for one that this run did without.
    to_rerun_on = started[:1] if runtime in (GRAPH, EMULATION) else [runtime]
    return Result(
        CheckId(conclusion.case, place),
        tags=tags,
        route="model",
        status=verdict.status,
        ratio=verdict.ratio,
        diagnosis=diagnosis,
        cause=finding.cause.id if finding else None,
        remedy=finding.cause.remedy if finding else None,
        detail=detail,
        note=note,
        compared=verdict.compared,
        rerun=_command(request, to_rerun_on),
        file=str(request.path),
    )


def _averages(survey: Survey) -> bool:
    return any(site.facts and site.facts.empty_row == "an average of V" for site in survey.sites)


def offer_of_repair(request: Request, curable: Sequence[Cause]) -> Iterator[str]:
    if curable:
        output = request.path.with_stem(f"{request.path.stem}-fixed")
        words = ["attncheck", "fix", str(request.path), "-o", str(output)]
        command = shlex.join([*words, *_options(request, request.runtimes)])
        yield f"To repair {', '.join(cause.id for cause in curable)}: {command}"


def _command(request: Request, runtimes: Sequence[str]) -> str:
    return shlex.join(["attncheck", "model", str(request.path), *_options(request, runtimes)])


def _options(request: Request, runtimes: Sequence[str]) -> list[str]:
    options = [
        *(("--runtime", name) for name in runtimes),
        ("--against", None if isinstance(request.against, Live) else request.against),
        ("--inputs", request.given_in),
        *(("--role", f"{name}={role}") for name, role in request.roles.items()),
        *(("--size", f"{axis}={size}") for axis, size in request.sizes.items()),
        *(("--length", length) for length in request.lengths),
        *(("--padding", style) for style in request.named_paddings),
    ]
    words = []
    for option, value in options:
        if value is not None:
            words += [option, str(value)]
    if request.causal is not None:
        words.append("--causal" if request.causal else "--no-causal")
    return words
