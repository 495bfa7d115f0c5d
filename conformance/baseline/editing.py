"""Changing a team's baseline file while its comments, layout and line ends stay."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT, InlineTable, Table

from ..errors import UsageError
from ..storage.documents import TOML_LIMIT, read_text
from ..storage.files import write_file
from .entries import FORMAT, Compared, Entry

_NEW = f"""\
# Deviations that this team accepts. Written by attncheck's --accept; edit and comment freely.
format = {FORMAT}
"""
_WRITTEN_KEYS = (
    *("cause", "reason", "message", "max_ratio", "max_error", "max_wrong", "max_not_finite"),
    *("routes", "runtimes", "dtypes", "cases"),
)
_LINE_LENGTH = 90
_REMOVED = "attncheck has removed this table"
_REMOVED_HEADER = re.compile(rf"^.*# {_REMOVED}\n?", re.MULTILINE)


class BaselineFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = read_text(path, TOML_LIMIT) if path.exists() else None
        self._document: Any = tomlkit.parse(self._text or _NEW)
        self._meant = _as_data(self._text or _NEW)
        """The same edits on plain data, against which the text is checked before it is saved."""

    def remove(self, index: int) -> None:
        """Later entries may move up, so remove from the last to the first."""
        _remove(self._document["known"], index)
        del self._meant["known"][index]

    def remove_cases(self, index: int, cases: Sequence[str]) -> None:
        for case in cases:
            self._document["known"][index]["cases"].remove(case)
            self._meant["known"][index]["cases"].remove(case)

    def add(self, entry: Entry, comment: str) -> None:
        values = {key: getattr(entry, key) for key in _WRITTEN_KEYS}
        if entry.models:
            values = {"models" if key == "routes" else key: value for key, value in values.items()}
            values["models"] = entry.models
        values = {key: value for key, value in values.items() if value not in (None, "")}
        self._drop_empty_list()
        tables = self._document.setdefault("known", tomlkit.aot())
        # A list that the user wrote on one line takes only tables of that kind.
        table = tomlkit.table() if isinstance(tables, AoT) else tomlkit.inline_table()
        for key, value in values.items():
            table[key] = _listed(value) if isinstance(value, tuple) else value
        if isinstance(tables, AoT):
            table["cause"].comment(" ".join(filter(str.isprintable, comment.split())))
        tables.append(table)
        self._meant["known"].append(table.unwrap())

    def set_compared(self, key: str, record: Compared) -> None:
        tables = self._document.setdefault("compared", tomlkit.table(is_super_table=True))
        if not record.checks:
            _remove(tables, key)
            del self._meant["compared"][key]
            return
        new = tomlkit.inline_table() if isinstance(tables, InlineTable) else tomlkit.table()
        table = tables.setdefault(key, new)
        table.update(
            checks=_listed(record.checks), without=_listed(record.without), spec=record.spec
        )
        self._meant["compared"][key] = {
            "checks": [*record.checks],
            "without": [*record.without],
            "spec": record.spec,
        }

    def save(self) -> None:
        self._drop_empty_list()
        text = _REMOVED_HEADER.sub("", tomlkit.dumps(self._document))
        if text == self._text:
            return
        if not self._says_what_is_meant(text):
            raise UsageError(
                f"{self._path}: its layout cannot be updated safely, so it was left as it is;"
                " write each entry as a [[known]] table"
            )
        crlf = b"\r\n" in self._path.read_bytes() if self._text else os.linesep != "\n"
        write_file(self._path, text.replace("\n", "\r\n") if crlf else text)

    def _drop_empty_list(self) -> None:
        """It would be written as `known = []`, to which no table can be added."""
        if "known" in self._document and not self._document["known"]:
            del self._document["known"]

    def _says_what_is_meant(self, text: str) -> bool:
        try:
            return _as_data(text) == self._meant
        except tomllib.TOMLDecodeError:
            return False


def _as_data(text: str) -> dict[str, Any]:
    return {"known": [], "compared": {}} | tomllib.loads(text)


def _remove(parent: Any, key: int | str) -> None:
    """tomlkit would delete with a table the comments above the next, which it parses as its own.

    So a table is only emptied here, and its header is marked to be taken out of the text.
    """
    table = parent[key]
    if not isinstance(table, Table):
        del parent[key]
        return
    for inner in list(table):
        _remove(table, inner)
    table.comment(_REMOVED)


def _listed(names: Sequence[str]) -> Any:
    listed = tomlkit.array()
    listed.extend(names)
    return listed.multiline(len(listed.as_string()) > _LINE_LENGTH)
