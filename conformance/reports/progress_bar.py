"""A bar on standard error, if that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..results.progress import Progress, no_progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield no_progress
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns()[:2], progress.MofNCompleteColumn())
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True)
    task = bar.add_task("starting")
    bar.start()
    try:
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
    finally:
        with suppress(OSError):  # A terminal that has hung up must not cost the reports.
            bar.stop()
