"""Where reports go. A report replaces only an earlier report of its kind, and never an input."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UsageError
from ..storage.files import is_stream, require_writable, same_file, write_file
from .changes import Comparison
from .report import Report

_START_BYTES = 2**16


class Format(NamedTuple):
    name: str
    render: Callable[[Any], str | bytes]
    """It takes a report. Those for people take a comparison too."""
    start: bytes
    """A regular expression for how a file in this format begins."""


def _junit(report: Report) -> bytes:
    from .junit import to_junit

    return to_junit(report)


def _html(subject: Report | Comparison) -> str:
    from .pages import to_html

    return to_html(subject.overview())


def _markdown(subject: Report | Comparison) -> str:
    from .pages import to_markdown

    return to_markdown(subject.overview())


JSON = Format("results file", Report.to_json, rb'(?=\{.*"(format|attncheck)")\{.*"environment"')
JUNIT = Format("JUnit report", _junit, rb"(<\?xml[^>]*>\s*)?<testsuite")
HTML = Format("page", _html, rb"<!doctype html>.*<title>attncheck")
MARKDOWN = Format("job summary", _markdown, rb"## attncheck\s+\*\*(Passed|Failed)")


@dataclass(frozen=True)
class Destinations:
    paths: dict[Format, Path]

    def require_safe(self, inputs: Iterable[Path]) -> None:
        """Refuse, before the run, a path that cannot be written or that holds something else."""
        for path in self.paths.values():
            require_writable(path)
        files = {kind: path for kind, path in self.paths.items() if not is_stream(path)}
        for one, other in combinations(files.values(), 2):
            if same_file(one, other):
                raise UsageError(f"{one} is named for two different outputs")
        for source in inputs:
            if any(same_file(source, path) for path in files.values()):
                raise UsageError(f"{source} is an input; name another file for the report")
        for kind, path in files.items():
            if path.exists() and not _is_replaceable(path, kind):
                raise UsageError(
                    f"{path} exists and is no {kind.name} of attncheck's, so it is not replaced;"
                    " name another file for the report"
                )

    def write(self, subject: Report | Comparison) -> None:
        """One that cannot be written does not cost the others."""
        errors = []
        for kind, path in self.paths.items():
            try:
                write_file(path, kind.render(subject))
            except OSError as error:
                errors.append(error)
        if errors:
            raise errors[0]


def _is_replaceable(path: Path, kind: Format) -> bool:
    with path.open("rb") as file:
        start = file.read(_START_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
    return not start or bool(re.match(kind.start, start, re.DOTALL))
