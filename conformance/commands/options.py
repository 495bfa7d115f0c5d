"""Options that several commands share, and the way that they all end."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ..errors import UsageError
from ..storage.files import require_writable, write_atomically

if TYPE_CHECKING:
    from ..results.report import Report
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
    typer.Option("--dtype", metavar="D", help="float32, float16, bfloat16 (the default), or tf32."),
]
Pattern = Annotated[
    str | None,
    typer.Option(
        "-k", metavar="PATTERN", help="Only checks whose id or tags match; * is a wildcard."
    ),
]
Baseline = Annotated[
    Path | None, typer.Option("--baseline", metavar="FILE", help="Your team's known deviations.")
]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on known deviations too.")]
Long = Annotated[bool, typer.Option("--long", help="Add the long tier, up to 32k tokens.")]
Jobs = Annotated[
    int | None, typer.Option("-j", "--jobs", min=1, max=256, metavar="N", help="Worker processes.")
]
Timeout = Annotated[
    float | None, typer.Option(min=0.1, metavar="S", help="Seconds allowed for one check.")
]
Verbose = Annotated[bool, typer.Option("-v", "--verbose", help="Show every cause in full.")]
Json = Annotated[Path | None, typer.Option("--json", metavar="F", help="Write the results file.")]
Junit = Annotated[Path | None, typer.Option("--junit", metavar="F", help="Write JUnit XML.")]
Html = Annotated[Path | None, typer.Option("--html", metavar="F", help="Write one HTML page.")]
Markdown = Annotated[
    Path | None, typer.Option("--markdown", metavar="F", help="Write a job summary for GitHub.")
]


def settings() -> "Settings":
    from ..storage.settings import load_settings

    return load_settings(Path.cwd())


@dataclass(frozen=True)
class Outputs:
    """Where a report goes. Make it before the run: it refuses a path that cannot be written."""

    json: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    markdown: Path | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        require_writable(*self.paths)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.junit, self.html, self.markdown) if path]

    def spare(self, *inputs: Path | None) -> None:
        """Refuse to write a report over one of these."""
        for path in self.paths:
            if path.resolve() in [source.resolve() for source in inputs if source]:
                raise UsageError(f"{path} is an input; name another file for the report")

    def finish(self, report: "Report") -> NoReturn:
        from ..reports.terminal import show

        # A full disk must not cost the summary, nor a closed pipe the files.
        try:
            self._write(report)
        finally:
            show(report, self.verbose)
        raise typer.Exit(report.exit_status)

    def _write(self, report: "Report") -> None:
        if self.json:
            write_atomically(self.json, report.to_json())
        if self.junit:
            from ..reports.junit import to_junit

            write_atomically(self.junit, to_junit(report))
        if self.html or self.markdown:
            from ..reports.pages import to_html, to_markdown

            for path, render in ((self.html, to_html), (self.markdown, to_markdown)):
                if path:
                    write_atomically(path, render(report))
