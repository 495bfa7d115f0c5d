"""The HTML page and the Markdown job summary."""

import re
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from ..results.report import Report
from ..results.result import STATUSES
from . import summary

_SHOWN = (
    "status",
    "ratio",
    "cause",
    "diagnosis",
    "remedy",
    "clause",
    "detail",
    "note",
    "rerun",
    "region",
)


def to_html(report: Report) -> str:
    """The page draws everything from these rows. Texts that repeat are stored once."""
    texts: dict[object, int] = {}
    rows = []
    for result in report.results:
        ran = ", ".join(f"{key} {value}" for key, value in result.ran.items())
        fields = (
            result.id,
            summary.family(result),
            " ".join(result.tags),
            result.route,
            result.runtime,
            result.dtype,
            ran,
            *(getattr(result, name) for name in _SHOWN),
        )
        rows.append([*(texts.setdefault(field, len(texts)) for field in fields), result.maps])
    columns = ["id", "family", "tags", "route", "runtime", "dtype", "ran", *_SHOWN]
    data = {"statuses": STATUSES, "columns": columns, "texts": list(texts), "rows": rows}
    return _render("report.html", report, data=data)


def to_markdown(report: Report) -> str:
    columns, rows = summary.matrix(report.results, summary.family, lambda r: r.runtime)
    groups = summary.causes(report.results, "fail", "error", "known")
    return _render("summary.md", report, columns=columns, rows=rows, groups=groups)


def _as_markdown_text(value: object) -> str:
    """Character references, because GitHub reads markup, links and mentions into much else."""
    text = " ".join(summary.printable(str(value)).split())
    return re.sub(r"[][\\`*_<>|&#@~$]|:(?=[\w/])|(?<=www)\.", lambda m: f"&#{ord(m[0])};", text)


def _render(template: str, report: Report, **values: Any) -> str:
    finalize: Callable[[object], str] | None = None if "html" in template else _as_markdown_text
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(),
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    status, reason = report.verdict()
    page = environment.get_template(template).render(
        verdict=f"{'Failed' if status else 'Passed'}: {reason}",
        failed=bool(status),
        counts=summary.tally(report.counts()),
        not_tested=report.not_tested,
        remarks=summary.remarks(report),
        versions=summary.versions(report),
        tally=summary.tally,
        **values,
    )
    return summary.printable(page)
