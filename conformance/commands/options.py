"""Options that several commands share."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from ..errors import UsageError

if TYPE_CHECKING:
    from ..storage.settings import Settings

Runtimes = Annotated[
    list[str] | None,
    typer.Option("--runtime", metavar="R", help="Require this runtime. Default: every usable one."),
]
Routes = Annotated[
    list[str] | None, typer.Option("--route", metavar="X", help="Export route. Default: all.")
]
Dtypes = Annotated[
    list[str] | None,
    typer.Option("--dtype", metavar="D", help="Default: float32, float16 and bfloat16. Or tf32."),
]
Patterns = Annotated[
    list[str] | None,
    typer.Option(
        "-k",
        metavar="PATTERN",
        help="Checks whose id or tags match; * is a wildcard. Repeatable.",
    ),
]
Baseline = Annotated[
    Path | None, typer.Option("--baseline", metavar="FILE", help="Your team's known deviations.")
]
Accept = Annotated[
    str | None,
    typer.Option(
        metavar="REASON", help="Write this run's failures to the baseline, with this reason."
    ),
]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on known deviations too.")]
Long = Annotated[bool, typer.Option("--long", help="Add the long tier, up to 32k tokens.")]
Jobs = Annotated[
    int | None, typer.Option("-j", "--jobs", min=1, max=256, metavar="N", help="Worker processes.")
]
Timeout = Annotated[
    float | None, typer.Option(min=0.1, metavar="S", help="Seconds allowed for one check.")
]
Verbose = Annotated[
    bool,
    typer.Option("-v", "--verbose", help="Show every cause in full, and the margins of passes."),
]
NewFolder = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="A new folder.")]
Json = Annotated[Path | None, typer.Option("--json", metavar="F", help="Write the results file.")]
Junit = Annotated[Path | None, typer.Option("--junit", metavar="F", help="Write JUnit XML.")]
Html = Annotated[Path | None, typer.Option("--html", metavar="F", help="Write one HTML page.")]
Markdown = Annotated[
    Path | None, typer.Option("--markdown", metavar="F", help="Write a job summary for GitHub.")
]


class NoRepeats(TyperCommand):
    """Refuses an option that takes one value and is given twice, as the first would be dropped."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, in_order = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(in_order).items():
            is_plain_flag = getattr(option, "is_flag", False) and not option.secondary_opts
            if count > 1 and not option.multiple and not is_plain_flag:
                names = "/".join((*option.opts, *option.secondary_opts))
                raise UsageError(f"{names} is given {count} times, and takes one value")
        return super().parse_args(ctx, args)


def settings() -> "Settings":
    from ..storage.settings import load_settings

    return load_settings(Path.cwd())


class WithChoices(NoRepeats):
    """Its help ends with the names that its options take. They are slow to list, so only then."""

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        from .choices import choices

        options = {name for parameter in self.params for name in parameter.opts}
        for title, rows in choices(options):
            with formatter.section(title):
                formatter.write_dl(rows)
