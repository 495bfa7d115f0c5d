"""The summary on the terminal: one screen, and plain text when piped."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..results.report import Progress, Report, Status, no_progress
from .summary import Group, causes, family, matrix, notes, printable, remarks, tally

_STYLES = {"fail": "bold red", "error": "bold red", "known": "yellow", "pass": "green"}
_CAUSES_SHOWN = 5


def show(report: Report, verbose: bool = False) -> None:
    console = Console(highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 200

    def say(line: str, style: str = "") -> None:
        console.print(Text(printable(line), style))

    if report.results:
        console.print(_table(report), soft_wrap=False)
    strict = report.environment.get("strict")
    groups = causes(report.results, "fail", "error", "known")
    detailed = [group for group in groups if verbose or strict or group.example.failed]
    for rank, group in enumerate(detailed):
        example = group.example
        heading = (
            f"{example.status.upper()} x{len(group.results)} [{example.cause}] {example.diagnosis}"
        )
        say(heading, _STYLES[example.status])
        if verbose or rank < _CAUSES_SHOWN:
            for line in _particulars(group, verbose):
                say(f"    {line}")
    if len(detailed) > _CAUSES_SHOWN and not verbose:
        say(f"-v shows an example and the remedy for the last {len(detailed) - _CAUSES_SHOWN} too.")
    if hidden := len(groups) - len(detailed):
        say(f"Known causes, which a baseline accepts: {hidden}. -v shows them; --strict fails.")
    if verbose or not any(result.compared for result in report.results):
        for group in causes(report.results, "unsupported", "unavailable"):
            say(f"{group.example.status} x{len(group.results)}: {group.example.diagnosis}")
    for note, results in notes(report.results).items():
        say(
            f"Note x{len(results)} ({', '.join(dict.fromkeys(r.runtime for r in results))}): {note}"
        )
    for line in remarks(report):
        say(line)
    status, reason = report.verdict()
    word, style = ("PASSED", "bold green") if status == 0 else ("FAILED", "bold red")
    counts = f" ({tally(report.counts())})" if report.results else ""
    say(f"{word}: {reason}{counts}", style)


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
    yield f"e.g. {example.id}" + (f" (clause {example.clause})" if example.clause else "")
    if example.detail:
        lines = example.detail.splitlines()
        yield from lines if verbose else [line[:300] for line in lines[:6]]
    if example.remedy:
        yield f"remedy: {example.remedy}"


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield no_progress
        return
    from rich import progress

    columns = (*progress.Progress.get_default_columns()[:2], progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting")
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
