"""The way that every command with verdicts ends: the files, the summary and the exit status."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

import typer

from ..processes.signals import cancellation
from ..reports.destinations import HTML, JSON, JUNIT, MARKDOWN, Destinations
from ..reports.progress_bar import progress_bar
from ..reports.report import Report
from ..results.progress import Progress


def destinations(
    json: Path | None, junit: Path | None, html: Path | None, markdown: Path | None
) -> Destinations:
    given = {JSON: json, JUNIT: junit, HTML: html, MARKDOWN: markdown}
    return Destinations({kind: path for kind, path in given.items() if path})


def run_and_report(
    work: Callable[[Progress], Report],
    files: Destinations,
    inputs: Iterable[Path | None],
    verbose: bool,
) -> NoReturn:
    files.require_safe(filter(None, inputs))
    with progress_bar() as progress:
        report = work(progress)
        cancellation.let_finish()
    from ..reports.terminal import show

    # A full disk must not cost the summary, nor a closed pipe the files.
    try:
        files.write(report)
    finally:
        show(report, verbose)
    raise typer.Exit(report.exit_status)
