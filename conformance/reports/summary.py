"""The groupings that every report shows."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass

from ...spec.catalogue import find_case
from ...spec.shapes import Shape
from ..results.outcome import Outcome
from ..results.report import Report
from ..results.result import STATUSES, Result, Status

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Group:
    """Results that went wrong for the same reason."""

    results: list[Result]

    @property
    def example(self) -> Result:
        """The first designed case, or else the smallest of the sweep."""
        return min(self.results, key=_size_in_the_sweep)

    @property
    def where(self) -> str:
        places = [(result.route, result.runtime, result.dtype) for result in self.results]
        return "; ".join(", ".join(dict.fromkeys(names)) for names in zip(*places, strict=True))

    @property
    def regions(self) -> list[str]:
        """The commonest first."""
        counts = Counter(result.region for result in self.results if result.region)
        return [region for region, _ in counts.most_common()]


def _size_in_the_sweep(result: Result) -> int:
    case = find_case(result.case) if "sweep" in result.tags else None
    return math.prod(astuple(Shape.of(case.sizes))) if case else 0


def causes(results: Iterable[Result], *statuses: Status) -> list[Group]:
    """The results with these statuses by cause: new failures first, then the commonest."""
    groups = defaultdict(list)
    for result in results:
        if result.status in statuses:
            groups[result.status, result.cause, result.diagnosis].append(result)
    ordered = sorted(groups.values(), key=lambda rs: (not rs[0].failed, -len(rs)))
    return [Group(members) for members in ordered]


def matrix(
    results: Iterable[Result], row: Callable[[Result], str], column: Callable[[Result], str]
) -> tuple[list[str], dict[str, dict[str, Counter[Status]]]]:
    """The column names, and for each row the counts of statuses in each column."""
    columns: dict[str, None] = {}
    rows: dict[str, dict[str, Counter[Status]]] = defaultdict(lambda: defaultdict(Counter))
    for result in results:
        columns[name := column(result)] = None
        rows[row(result)][name][result.status] += 1
    return list(columns), dict(rows)


def family(result: Result) -> str:
    return result.tags[0] if result.tags else result.case


def tally(counts: Counter[Status]) -> str:
    return ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])


def remarks(report: Report) -> list[str]:
    """What the reader should know besides the verdicts."""
    lines = [
        f"{name} cannot run here: {runtime.unavailable} ({runtime.install})"
        for name, runtime in report.context.runtimes.items()
        if runtime.required and runtime.unavailable is not None
    ]
    widened = Counter(
        (result.runtime, result.dtype)
        for result in report.results
        if result.ran.get("compute") == "float32" and result.dtype in ("float16", "bfloat16")
    )
    for (runtime, dtype), count in widened.items():
        lines.append(f"{runtime} computed {count} {dtype} checks in float32.")
    lines += [f"Stale baseline entry: {line}" for line in report.context.stale_entries]
    return [*lines, *report.context.remarks]


def verdict_lines(verdict: Outcome, gaps: list[str]) -> list[str]:
    """The end of every report in plain text."""
    ending = f"{'FAILED' if verdict.status else 'PASSED'}: {verdict.reason}"
    return [*(f"Not tested: {gap}." for gap in gaps), ending]


def notes(results: Iterable[Result]) -> dict[str, list[Result]]:
    grouped = defaultdict(list)
    for result in results:
        if result.note:
            grouped[result.note].append(result)
    return dict(grouped)


def explanation(result: Result) -> str:
    """All that is known about one check that did not pass, as plain lines."""
    clause = f" (clause {result.clause})" if result.clause else ""
    lines = [f"{result.id}: [{result.cause}] {result.diagnosis}{clause}", result.detail]
    labelled = {"where": result.region, "remedy": result.remedy, "rerun": result.rerun}
    lines += [f"{label}: {text}" for label, text in labelled.items() if text]
    return "\n".join(filter(None, lines))


def printable(text: str) -> str:
    """Without colour codes and control characters, which runtimes put in their messages."""
    return _CONTROL.sub("", text)


def versions(report: Report) -> list[str]:
    """What the results were obtained with."""
    context = report.context
    numbers = {"attncheck": context.attncheck, "spec": context.spec, **context.libraries}
    lines = [f"{name} {number}" for name, number in numbers.items() if number]
    for name, runtime in context.runtimes.items():
        if "version" in runtime.about:
            lines.append(f"{name} {runtime.version_and_device}")
    return lines
