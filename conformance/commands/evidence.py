"""`attncheck report`, `export` and `fuzz`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError
from . import options as opt


def report(
    files: Annotated[list[Path], typer.Argument(metavar="RESULTS.json...")],
    compare: Annotated[
        bool, typer.Option("--compare", help="Show what changed from the first file to the second.")
    ] = False,
    json: opt.Json = None,
    junit: opt.Junit = None,
    html: opt.Html = None,
    markdown: opt.Markdown = None,
    verbose: opt.Verbose = False,
) -> None:
    """Merge the results of shards and machines, or compare two runs."""
    from ..reports.changes import Comparison
    from ..reports.merge import load_report, merge
    from ..reports.terminal import show_lines
    from .ending import destinations, run_and_report

    written = destinations(json, junit, html, markdown)
    if not compare:
        run_and_report(lambda _: merge(files), written, files, verbose)
    if len(files) != 2:
        raise UsageError("--compare takes two results files, old then new")
    if json or junit:
        raise UsageError("--compare writes --markdown and --html, and neither --json nor --junit")
    written.require_safe(files)
    old, new = map(load_report, files)
    comparison = Comparison(old, new)
    try:
        written.write(comparison)
    finally:
        show_lines(comparison.lines(verbose))
    raise typer.Exit(comparison.verdict().status)


def export(
    folder: opt.NewFolder,
    patterns: opt.Patterns = None,
    routes: opt.Routes = None,
    dtypes: opt.Dtypes = None,
    jobs: opt.Jobs = None,
) -> None:
    """Write graphs, inputs, goldens and bounds in the layout of ONNX's backend tests."""
    from ..plan.folders import write_folder
    from ..plan.plans import with_settings
    from ..plan.selection import Selection, listed
    from ..plan.targets import ANY_RUNTIME
    from ..reports.progress_bar import progress_bar

    settings = opt.settings()
    typed = Selection(listed(patterns), (), listed(routes), listed(dtypes))
    selection = with_settings(typed, settings, ANY_RUNTIME)
    with progress_bar() as progress:
        index = write_folder(folder, selection, jobs or settings.jobs, progress)
    written = [test for test in index.tests if test.outcome == "graph"]
    print(f"{folder}: {len(written)} graphs, {sum(len(t.data_sets) for t in written)} data sets")
    if failed := len(index.tests) - len(written):
        print(f"{failed} graphs could not be exported; index.json says why.")


def fuzz(
    replay: Annotated[
        list[Path] | None, typer.Argument(metavar="[CASE]...", help="Replay these saved cases.")
    ] = None,
    seconds: Annotated[
        float, typer.Option(min=0.1, max=1e6, metavar="S", help="Shared between the runtimes.")
    ] = 60,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    folder: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Where failing cases are saved.")
    ] = Path("attncheck-fuzz"),
    patterns: opt.Patterns = None,
    runtimes: opt.Runtimes = None,
    routes: opt.Routes = None,
    dtypes: opt.Dtypes = None,
    baseline: opt.Baseline = None,
    strict: opt.Strict = False,
    timeout: opt.Timeout = None,
    json: opt.Json = None,
    junit: opt.Junit = None,
    html: opt.Html = None,
    markdown: opt.Markdown = None,
    verbose: opt.Verbose = False,
) -> None:
    """Try random shapes, masks and value ranges; shrink and save what fails."""
    from ..baseline.loading import load_baseline
    from ..baseline.matching import Baseline
    from ..plan.plans import with_settings
    from ..plan.selection import Selection, listed
    from ..processes.pool import resources_for
    from ..reports.report import Report
    from ..reproduce.fuzz import Fuzzer
    from ..results.progress import Progress
    from ..storage.files import require_writable_folder
    from .ending import destinations, run_and_report

    settings = opt.settings()
    baseline = baseline or settings.baseline
    typed = Selection(listed(patterns), listed(runtimes), listed(routes), listed(dtypes))
    if replay and typed != Selection():
        raise UsageError("a saved case names its own check; it cannot go with a selection")
    if math.isnan(seconds):
        raise UsageError("--seconds takes a number")
    known = Baseline() if strict else load_baseline(baseline)

    def work(progress: Progress) -> Report:
        fuzzer = Fuzzer(known, resources_for(settings, None, timeout), progress)
        if replay:
            return fuzzer.replay(replay)
        require_writable_folder(folder)
        return fuzzer.search(with_settings(typed, settings), seconds, seed, folder)

    files = destinations(json, junit, html, markdown)
    run_and_report(work, files, [baseline, *(replay or ())], verbose)
