"""`attncheck fix`."""

from pathlib import Path
from typing import Annotated

import typer

from . import model_options as shared
from .options import Baseline, Runtimes, Strict, Timeout, Verbose, settings


def fix(
    path: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="It is only read.")],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="OUT.onnx", help="A file that is not there yet."),
    ],
    runtime: Runtimes = None,
    against: shared.Against = None,
    inputs: shared.Inputs = None,
    role: shared.Roles = None,
    size: shared.Sizes = None,
    causal: shared.Causal = None,
    padding: shared.Padding = None,
    length: shared.Lengths = None,
    baseline: Baseline = None,
    strict: Strict = False,
    timeout: Timeout = None,
    verbose: Verbose = False,
) -> None:
    """Repair the attention in an ONNX file, and check the result."""
    from ..model import fix_model
    from ..model.request import takes_onnx
    from ..processes.pool import resources_for
    from ..reports.progress_bar import progress_bar
    from ..reports.terminal import show
    from ..reports.wording import printable

    team = settings()
    with progress_bar() as progress:
        repair = fix_model(
            path,
            output,
            runtime or list(filter(takes_onnx, team.runtimes)),
            against=against,
            inputs=inputs,
            roles=shared.pairs_from("--role", role),
            sizes=shared.sizes_from(size),
            causal=causal,
            padding=padding or (),
            lengths=length or (),
            baseline=baseline or team.baseline,
            strict=strict or team.strict,
            timeout=resources_for(team, None, timeout).timeout,
            progress=progress,
        )
    show(repair.report, verbose)
    print(printable(f"\n{repair}"))
    raise typer.Exit(repair.exit_status)
