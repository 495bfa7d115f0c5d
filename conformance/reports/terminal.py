"""Lines on the terminal: in colour, or as plain text when piped."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from .report import Report
from .text import Line, summary_lines
from .wording import printable

_STYLES = {"fail": "red", "error": "red", "known": "yellow", "pass": "green", "heading": "bold"}


def show(report: Report, verbose: bool = False) -> None:
    show_lines(summary_lines(report.overview(), verbose))


def show_lines(lines: Iterable[Line]) -> None:
    texts = (Text(printable(line.text), _STYLES.get(line.tone, "")) for line in lines)
    Console(highlight=False, soft_wrap=True).print(Text("\n").join(texts))
