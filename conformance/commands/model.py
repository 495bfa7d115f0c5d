"""`attncheck model`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError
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
    against: Annotated[
        str | None,
        typer.Option(
            metavar="ORIGINAL",
            help="Also compare with what it was made from: an ONNX file, a Transformers folder"
            " or hub id, or FILE.py:NAME.",
        ),
    ] = None,
    inputs: Annotated[
        Path | None, typer.Option(metavar="F.npz", help="Your own sample inputs, by name.")
    ] = None,
    role: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT=ROLE", help="Say what an input is, as in pad=hide-mask."),
    ] = None,
    size: Annotated[
        list[str] | None, typer.Option(metavar="AXIS=N", help="Fix the size of a dynamic axis.")
    ] = None,
    causal: Annotated[
        bool | None,
        typer.Option("--causal/--no-causal", help="Whether it is a decoder. Default: as it shows."),
    ] = None,
    padding: Annotated[
        list[str] | None,
        typer.Option(metavar="STYLE", help="Only right, left, holes or empty. Default: all four."),
    ] = None,
    length: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Also check at this many tokens.")
    ] = None,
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
    sizes = _pairs("--size", size)
    if not all(number.isdecimal() for number in sizes.values()):
        raise UsageError("--size takes a whole number, as in --size height=224")
    check = partial(
        check_model,
        paths,
        runtime or list(filter(takes_onnx, team.runtimes)),
        against=against,
        inputs=inputs,
        roles=_pairs("--role", role),
        sizes={axis: int(number) for axis, number in sizes.items()},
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


def _pairs(option: str, settings: list[str] | None) -> dict[str, str]:
    if bad := [setting for setting in settings or () if "=" not in setting]:
        raise UsageError(f"{option} takes NAME=VALUE, not {bad[0]!r}")
    pairs = [setting.rsplit("=", 1) for setting in dict.fromkeys(settings or ())]
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise UsageError(f"{option} {name} is given {count} times, and takes one value")
    return dict(pairs)
