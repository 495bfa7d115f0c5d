"""`attncheck model`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from . import model_options as shared
from .options import (
    Accept,
    Baseline,
    Html,
    Json,
    Junit,
    Markdown,
    Runtimes,
    Strict,
    Timeout,
    Verbose,
    settings,
)

_SAVED_INPUTS = Path("attncheck-inputs")


def model(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="ONNX files, or folders of them. They are only read."
        ),
    ],
    runtime: Runtimes = None,
    against: shared.Against = None,
    inputs: shared.Inputs = None,
    role: shared.Roles = None,
    size: shared.Sizes = None,
    causal: shared.Causal = None,
    padding: shared.Padding = None,
    length: shared.Lengths = None,
    save: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help=f"For the inputs that show a failure. Default: {_SAVED_INPUTS}."
        ),
    ] = None,
    baseline: Baseline = None,
    accept: Accept = None,
    strict: Strict = False,
    timeout: Timeout = None,
    json: Json = None,
    junit: Junit = None,
    html: Html = None,
    markdown: Markdown = None,
    verbose: Verbose = False,
) -> None:
    """Check the attention in ONNX files."""
    from ..model import check_model
    from ..model.against import files_of, parse_against
    from ..model.request import takes_onnx
    from ..processes.pool import resources_for
    from ..storage.files import require_writable_folder
    from .ending import destinations, run_and_report

    # A team's routes and dtypes are about the spec's cases, and not about these files.
    team = settings()
    baseline = baseline or team.baseline
    if save:
        require_writable_folder(save)
    check = partial(
        check_model,
        paths,
        runtime or list(filter(takes_onnx, team.runtimes)),
        against=against,
        inputs=inputs,
        roles=shared.pairs_from("--role", role),
        sizes=shared.sizes_from(size),
        causal=causal,
        padding=padding or (),
        lengths=length or (),
        baseline=baseline,
        accept=accept,
        strict=strict or team.strict,
        save=save or _SAVED_INPUTS,
        timeout=resources_for(team, None, timeout).timeout,
    )
    files = destinations(json, junit, html, markdown)
    run_and_report(
        lambda progress: check(progress=progress),
        files,
        [*paths, *files_of(parse_against(against) if against else None), inputs, baseline],
        verbose,
    )
