"""The `attncheck` command."""

import io
import sys
from typing import Annotated

import typer

from ..errors import UsageError
from ..processes.signals import cancellation
from . import checks, evidence, fix, model, repro, upkeep
from .options import WithChoices

app = typer.Typer(
    help="A conformance suite for transformer attention.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(checks.run, checks.kernel, model.model, fix.fix),
    *(evidence.report, repro.repro, evidence.export, evidence.fuzz),
    *(upkeep.doctor, upkeep.cache),
):
    app.command(cls=WithChoices)(command)
app.add_typer(upkeep.golden, name="golden")


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"attncheck {version('attncheck')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    cancellation.listen()
    try:
        app()
    except UsageError as error:
        print(f"attncheck: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"attncheck: {place}{error.strerror or error}", file=sys.stderr)
        sys.exit(2)
