"""What a report says. The terminal, the job summary and the page all show this, so they agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..results.coverage import not_tested
from ..results.environment import CheckedFile, Environment
from ..results.outcome import Outcome, outcome
from ..results.result import Result
from .answers import Answer, KnownFault, Way, answers, known_faults, ways
from .groups import Group, by_cause, grouped
from .wording import tally

_STALE_SHOWN = 10


@dataclass(frozen=True)
class Overview:
    verdict: Outcome
    counts: str
    not_tested: list[str]
    remarks: list[str]
    versions: list[str]
    results: list[Result]
    findings: list[Group]
    """What the verdict rests on: new failures, and under --strict the known ones too."""
    question: str = ""
    answers: list[Answer] = field(default_factory=list)
    ways: list[Way] = field(default_factory=list)
    files: Sequence[CheckedFile] = ()
    accepted: list[Group] = field(default_factory=list)
    known_faults: list[KnownFault] = field(default_factory=list)
    """The accepted deviations of cases again, in a line each."""
    idle: list[Group] = field(default_factory=list)
    """Checks that were unsupported or unavailable."""
    notes: list[Group] = field(default_factory=list)
    is_of_kernels: bool = False

    @property
    def passes(self) -> list[Result]:
        """The nearest to its bound first."""
        passed = (result for result in self.results if result.status == "pass")
        return sorted(passed, key=lambda result: -(result.ratio or 0))


def overview_of(
    context: Environment, results: list[Result], files: Sequence[CheckedFile]
) -> Overview:
    of_cases = [result for result in results if not result.is_of_a_model]
    deviations = by_cause(result for result in results if result.deviates)
    is_of_kernels = context.command == "kernel" and not any(
        part.get("command") != "kernel" for part in (context.merged or {}).values()
    )
    found = answers(of_cases, is_of_kernels)
    noted = grouped((result for result in results if result.note), lambda result: result.note)
    return Overview(
        verdict=outcome(context, results),
        counts=tally(Counter(result.status for result in results)),
        not_tested=not_tested(context, results),
        remarks=remarks(context, results),
        versions=versions(context),
        results=results,
        findings=[group for group in deviations if group.example.failed or context.strict],
        question=_question(context, is_of_kernels),
        answers=found,
        ways=[] if is_of_kernels else ways(found),
        files=files,
        accepted=[group for group in deviations if not (group.example.failed or context.strict)],
        known_faults=[] if context.strict else known_faults(of_cases),
        idle=by_cause(r for r in results if r.status in ("unsupported", "unavailable")),
        notes=[Group("note", str(note), members) for note, members in noted.items()],
        is_of_kernels=is_of_kernels,
    )


def _question(context: Environment, is_of_kernels: bool) -> str:
    """Only a whole run can say that something conforms."""
    if context.is_partial or context.shard[1] > 1 or context.interrupted:
        return (
            "Passes the checks that were run" if is_of_kernels else "Routes that pass what was run"
        )
    return "Conforms" if is_of_kernels else "Routes that conform"


def remarks(context: Environment, results: Sequence[Result]) -> list[str]:
    """What the reader should know besides the verdicts. A model's own stand with its file."""
    lines = [
        f"{name} cannot run here: {runtime.unavailable} ({runtime.install})"
        for name, runtime in context.runtimes.items()
        if runtime.required and runtime.unavailable is not None
    ]
    widened = Counter(
        (result.runtime, result.dtype)
        for result in results
        if result.ran.get("compute") == "float32" and result.dtype in ("float16", "bfloat16")
    )
    for (runtime, dtype), count in widened.items():
        lines.append(f"{runtime} computed {count} {dtype} checks in float32.")
    stale = context.stale_entries
    lines += [f"Stale baseline entry: {line}" for line in stale[:_STALE_SHOWN]]
    if others := stale[_STALE_SHOWN:]:
        lines.append(f"{len(others)} more entries are stale. The results file lists them.")
    return lines if context.model else [*lines, *context.remarks]


def versions(context: Environment) -> list[str]:
    """What the results were obtained with."""
    numbers = {"attncheck": context.attncheck, "spec": context.spec, **context.libraries}
    lines = [f"{name} {number}" for name, number in numbers.items() if number]
    for name, runtime in context.runtimes.items():
        if "version" in runtime.about:
            lines.append(f"{name} {runtime.version_and_device}")
    return lines
