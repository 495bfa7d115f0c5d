"""`attncheck report`, `repro`, `export` and `fuzz`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError
from ..storage.files import require_writable
from . import options as opt

NewFolder = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="A new folder.")]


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
    from ..reports import changes, merge
    from ..reports.summary import printable

    outputs = opt.Outputs(json, junit, html, markdown, verbose)
    outputs.spare(*files)
    if not compare:
        outputs.finish(merge.merge(files))
    if len(files) != 2 or outputs.paths:
        raise UsageError("--compare takes two results files, old then new, and writes no report")
    old, new = map(merge.load_report, files)
    merge.require_one_spec({str(files[0]): old.environment, str(files[1]): new.environment})
    print(*map(printable, changes.describe(old, new)), sep="\n")
    raise typer.Exit(int(any(kind in changes.WORSE for kind in changes.changes(old, new))))


def repro(
    check: Annotated[str, typer.Argument(metavar="ID", help="Or a case that `fuzz` saved.")],
    folder: NewFolder,
    timeout: opt.Timeout = None,
) -> None:
    """Shrink a failure, and write a model, a script and a bug report that show it."""
    from ..reproduce.repro import NothingToShow, reproduce

    try:
        trial, failure = reproduce(check, folder, timeout or opt.settings().timeout)
    except NothingToShow as outcome:
        typer.echo(f"attncheck: {outcome}", err=True)
        raise typer.Exit(outcome.status) from None
    sizes = ", ".join(f"{name} {size}" for name, size in vars(trial.problem.sizes).items())
    print(f"[{failure.cause}] {failure.diagnosis}\nShrunk to {sizes}.")
    print(f"Run {folder / 'repro.py'}; {folder / 'report.md'} is the text for a bug report.")


def export(
    folder: NewFolder,
    pattern: opt.Pattern = None,
    routes: opt.Routes = None,
    dtypes: opt.Dtypes = None,
    jobs: opt.Jobs = None,
) -> None:
    """Write graphs, inputs, goldens and bounds in the layout of ONNX's backend tests."""
    from ..plan.checks import Selection
    from ..plan.folders import write_bundle
    from ..reports.terminal import progress_bar

    settings = opt.settings()
    selection = Selection(pattern, (), routes or settings.routes, dtypes or settings.dtypes)
    with progress_bar() as progress:
        index = write_bundle(folder, selection, jobs or settings.jobs, progress)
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
    pattern: opt.Pattern = None,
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
    from ..baseline.matching import Baseline, load_baseline
    from ..plan.checks import Selection
    from ..reports.terminal import progress_bar
    from ..reproduce.fuzz import fuzz as search

    settings, outputs = opt.settings(), opt.Outputs(json, junit, html, markdown, verbose)
    baseline = baseline or settings.baseline
    outputs.spare(baseline, *replay or ())
    require_writable(None if replay else folder / "case")
    chosen = (runtimes or settings.runtimes, routes or settings.routes, dtypes or settings.dtypes)
    selection = Selection() if replay else Selection(pattern, *chosen)
    known = Baseline() if strict else load_baseline(baseline)
    limit = timeout or settings.timeout
    with progress_bar() as progress:
        found = search(selection, known, seconds, seed, folder, limit, replay or (), progress)
    outputs.finish(found)
