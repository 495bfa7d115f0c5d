"""`attncheck run`, for Python callers."""

from collections.abc import Sequence
from pathlib import Path

from .plan.selection import Selection, listed
from .processes.pool import Resources
from .processes.worker import DEFAULT_TIMEOUT
from .reports.report import Report
from .results.progress import Progress, no_progress
from .running.gates import Gate


def run(
    pattern: str | Sequence[str] | None = None,
    *,
    runtimes: str | Sequence[str] = (),
    routes: str | Sequence[str] = (),
    dtypes: str | Sequence[str] = (),
    strict: bool = False,
    baseline: Path | str | None = None,
    long: bool = False,
    shard: tuple[int, int] = (1, 1),
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    build_only: bool = False,
    source: Path | str | None = None,
    all_engines: bool = False,
    progress: Progress = no_progress,
) -> Report:
    """Run the gate. The arguments are those of `attncheck run`. Ctrl-C gives the results so far."""
    names = (listed(pattern), listed(runtimes), listed(routes), listed(dtypes))
    gate = Gate(
        Selection(*names, long=long, shard=shard, all_engines=all_engines),
        strict,
        Path(baseline) if baseline else None,
        Path(source) if source else None,
        build_only,
    )
    return gate.run(Resources(jobs, timeout), progress)
