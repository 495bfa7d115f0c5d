"""An overview as the HTML page, and as a job summary in Markdown."""

import re
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from ...spec.clauses import clauses
from ..results.result import Result
from .effects import EMPTY_ROWS_EXPLAINED
from .groups import Group, family, matrix
from .overview import Overview
from .wording import printable, tally

_AS_THEY_ARE = (
    *("route", "runtime", "dtype", "status", "file", "cause", "diagnosis", "remedy", "clause"),
    *("detail", "note", "region"),
)
_MARKUP = re.compile(r"[][\\`*<>|&#@~$]|(?<![a-z0-9])_|_(?![a-z0-9])|:(?=[\w/])|(?<=www)\.")
"""An underscore within a word is none."""


class _OurCode(str):
    """A snippet. No user's text is in it, so it may stand in Markdown as it is."""

    __slots__ = ()


def to_html(overview: Overview) -> str:
    """The page draws its lists from these rows. Texts that repeat are stored once."""
    groups = [*overview.findings, *overview.accepted, *overview.idle]
    grouped = [(result, number) for number, group in enumerate(groups) for result in _led(group)]
    in_a_group = {id(result) for result, _ in grouped}
    passes = [(result, None) for result in overview.results if id(result) not in in_a_group]
    texts: dict[object, int] = {}
    rows = [
        [
            *(result.id, number, result.ratio, result.rerun, result.maps),
            *(texts.setdefault(text, len(texts)) for text in _texts(result)),
        ]
        for result, number in (*grouped, *passes)
    ]
    data = {
        "own": ["id", "group", "ratio", "rerun", "maps"],
        "shared": ["family", "tags", "ran", *_AS_THEY_ARE],
        "texts": list(texts),
        "rows": rows,
        "groups": [_card(group) for group in groups],
        "clauses": clauses(),
        "families": list(dict.fromkeys(map(family, overview.results))),
    }
    return _render("report.html", overview, data=data)


def _led(group: Group) -> list[Result]:
    """With its example first."""
    return sorted(group.results, key=lambda result: result is not group.example)


def _texts(result: Result) -> tuple[object, ...]:
    ran = ", ".join(f"{key} {value}" for key, value in result.ran.items())
    rest = (getattr(result, name) for name in _AS_THEY_ARE)
    return family(result), " ".join(result.tags), ran, *rest


def _card(group: Group) -> dict[str, str]:
    effect = group.effect.value if group.effect else ""
    return {"label": group.label, "title": group.title, "effect": effect, "snippet": group.snippet}


def to_markdown(overview: Overview) -> str:
    columns, rows = matrix(overview.results, family, lambda result: result.runtime)
    return _render("summary.md", overview, columns=columns, rows=rows, code=_OurCode)


def _as_markdown_text(value: object) -> str:
    """Character references, because GitHub reads markup, links and mentions into much else."""
    if isinstance(value, _OurCode):
        return value
    text = " ".join(printable(str(value)).split())
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", text)


def _render(template: str, overview: Overview, **values: Any) -> str:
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
    status, reason = overview.verdict
    page = environment.get_template(template).render(
        overview=overview,
        verdict=f"{'Failed' if status else 'Passed'}: {reason}",
        empty_rows=EMPTY_ROWS_EXPLAINED,
        tally=tally,
        **values,
    )
    return printable(page)
