"""`attncheck repro`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError
from . import model_options as shared
from . import options as opt


def repro(
    check: Annotated[str, typer.Argument(metavar="ID", help="Or a case that `fuzz` saved.")],
    folder: opt.NewFolder,
    kernel: Annotated[
        str | None, typer.Option(metavar="FUNC", help="For a kernel's check: its FILE.py:FUNC.")
    ] = None,
    device: Annotated[str, typer.Option(metavar="D", help="The kernel's torch device.")] = "cpu",
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.onnx",
            help="For a model's check: its file, with the options below as `model` had them."
            " Default: as it was last checked from this folder.",
        ),
    ] = None,
    against: shared.Against = None,
    inputs: shared.Inputs = None,
    role: shared.Roles = None,
    size: shared.Sizes = None,
    causal: shared.Causal = None,
    padding: shared.Padding = None,
    length: shared.Lengths = None,
    timeout: opt.Timeout = None,
) -> None:
    """Write a script, its inputs and a bug report that show one failure."""
    from ..processes.pool import resources_for
    from ..reports.wording import printable
    from ..reproduce.of_models import is_of_a_model, reproduce_in_model
    from ..reproduce.repro import NothingToShow, reproduce
    from ..results.ids import CheckId

    if model and kernel:
        raise UsageError("--model cannot go with --kernel")
    if not model and any((against, inputs, role, size, causal is not None, padding, length)):
        raise UsageError("the options of a model's check need --model FILE.onnx")
    seconds = resources_for(opt.settings(), None, timeout).timeout
    try:
        if model or (not kernel and is_of_a_model(check)):
            options = {
                "against": against,
                "inputs": inputs,
                "roles": shared.pairs_from("--role", role),
                "sizes": shared.sizes_from(size),
                "causal": causal,
                "padding": padding or (),
                "lengths": length or (),
            }
            failure = reproduce_in_model(CheckId.parse(check), folder, seconds, model, options)
            subject = f"In {failure.file}."
        else:
            problem, failure = reproduce(check, folder, seconds, kernel, device)
            subject = f"Shrunk to {problem.sizes}."
    except NothingToShow as outcome:
        typer.echo(f"attncheck: {outcome}", err=True)
        raise typer.Exit(outcome.status) from None
    print(printable(f"[{failure.cause}] {failure.diagnosis}\n{subject}"))
    print(f"Run {folder / 'repro.py'}; {folder / 'report.md'} is the text for a bug report.")
