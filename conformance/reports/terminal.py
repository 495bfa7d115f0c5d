"""The summary on the terminal: one screen, and plain text when piped."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..results.report import Report
from ..results.result import Status
from . import summary
from .summary import Group, causes, family, matrix, printable, tally

_STYLES = {"fail": "bold red", "error": "bold red", "known": "yellow", "pass": "green"}
_CAUSES_SHOWN = 5


def show(report: Report, verbose: bool = False) -> None:
    console = Console(highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 200
    if report.results:
        console.print(_table(report), soft_wrap=False)
    for line, style in (*_deviations(report, verbose), *_ending(report, verbose)):
        console.print(Text(printable(line), style))


def _deviations(report: Report, verbose: bool) -> Iterator[tuple[str, str]]:
    """Lines with their styles."""
    groups = causes(report.results, "fail", "error", "known")
    detailed = [g for g in groups if verbose or report.context.strict or g.example.failed]
    for rank, group in enumerate(detailed):
        example, count = group.example, len(group.results)
        heading = f"{example.status.upper()} x{count} [{example.cause}] {example.diagnosis}"
        yield heading, _STYLES[example.status]
        if verbose or rank < _CAUSES_SHOWN:
            yield from ((f"    {line}", "") for line in _particulars(group, verbose))
    if not verbose and (brief := len(detailed) - _CAUSES_SHOWN) > 0:
        yield f"-v shows an example and the remedy for the last {brief} too.", ""
    if hidden := len(groups) - len(detailed):
        yield (
            f"Known causes, which a baseline accepts: {hidden}. -v shows them; --strict fails.",
            "",
        )


def _ending(report: Report, verbose: bool) -> Iterator[tuple[str, str]]:
    verdict = report.verdict()
    # Where nothing failed and the gate did, these are the reasons.
    if verbose or (verdict.status and not any(result.failed for result in report.results)):
        for group in causes(report.results, "unsupported", "unavailable"):
            yield f"{group.example.status} x{len(group.results)}: {group.example.diagnosis}", ""
    for note, results in summary.notes(report.results).items():
        runtimes = ", ".join(dict.fromkeys(result.runtime for result in results))
        yield f"Note x{len(results)} ({runtimes}): {note}", ""
    *gaps, last = summary.verdict_lines(verdict, report.not_tested)
    yield from ((line, "") for line in (*summary.remarks(report), *gaps))
    counts = f" ({tally(report.counts())})" if report.results else ""
    yield last + counts, _STYLES["fail"] if verdict.status else "bold green"


def _table(report: Report) -> Table:
    columns, rows = matrix(report.results, family, lambda result: result.runtime)
    table = Table(box=None, pad_edge=False)
    for name in ("", *columns):
        table.add_column(Text(printable(name)))
    for name, cells in rows.items():
        table.add_row(Text(name), *(_cell(cells[column]) for column in columns))
    return table


def _cell(counts: Counter[Status]) -> Text:
    # Checks that did not run would crowd out the verdicts; the last line counts them.
    judged = Counter({status: n for status, n in counts.items() if status in _STYLES})
    worst = next((status for status in _STYLES if status in judged), "")
    return Text(tally(judged or counts) or "-", _STYLES.get(worst, "dim"))


def _particulars(group: Group, verbose: bool) -> Iterator[str]:
    example = group.example
    if len(group.results) > 1:
        yield f"on: {group.where}"
    yield from (f"where: {region}" for region in group.regions)
    yield f"e.g. {example.id}" + (f" (clause {example.clause})" if example.clause else "")
    if example.detail:
        lines = example.detail.splitlines()
        yield from lines if verbose else [line[:300] for line in lines[:6]]
    if example.remedy:
        yield f"remedy: {example.remedy}"
