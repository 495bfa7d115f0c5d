"""Reading the files that users keep, with errors that name the file and the place."""

import io
import json
import stat
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from ..errors import UsageError, unknown

T = TypeVar("T")
Document = dict[str, Any]
MIB = 2**20
JSON_LIMIT = 1024 * MIB
"""About a million results."""
TOML_LIMIT = 16 * MIB
"""About 50,000 entries of a baseline."""
PIPE_LIMIT = 256 * MIB
"""A pipe's length shows only once it has been read, so it gets less."""
_FIRST_LOOK = 4096


def read_bytes(path: Path, limit: int, text: bool = False) -> bytes:
    """A file or a pipe. What is too long, or is plainly not `text`, is refused unread."""
    try:
        status = path.stat()
        if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
            raise UsageError(f"{path}: a device, not a file")
        if not stat.S_ISREG(status.st_mode):
            limit = min(limit, PIPE_LIMIT)
        too_long = UsageError(f"{path}: larger than the limit of {limit // MIB} MiB")
        if status.st_size > limit:
            raise too_long
        with path.open("rb") as file:
            if text and b"\0" in file.peek(_FIRST_LOOK):
                raise UsageError(f"{path}: not UTF-8 text; if it is text, save it as UTF-8")
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if len(data) > limit:
        raise too_long
    return data


def read_text(path: Path, limit: int) -> str:
    """With every kind of line end read as a newline."""
    data = io.BytesIO(read_bytes(path, limit, text=True))
    try:
        return io.TextIOWrapper(data, "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 at byte {error.start}; save it as UTF-8") from None


def read_toml(path: Path) -> Document:
    return _parsed(path, read_text(path, TOML_LIMIT), tomllib.loads)


def read_json(path: Path) -> Document:
    return _parsed(path, read_text(path, JSON_LIMIT), json.loads)


def _parsed(path: Path, text: str, parse: Callable[[str], Any]) -> Document:
    try:
        document = parse(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise UsageError(f"{path}: expected an object at the top level")
    return document


def require_format(path: Path, document: Document, newest: int) -> None:
    found = document.get("format")
    if type(found) is not int or found < 1:
        raise UsageError(f"{path}: format: expected a version number such as {newest}")
    if found > newest:
        raise UsageError(
            f"{path}: format {found} is newer than this attncheck, which reads {newest}; upgrade it"
        )


def validated(kind: type[T], data: Any, where: str, keys: Collection[str] = ()) -> T:
    """The data as this type. With `keys`, any other is refused and the nearest one offered."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(kind).validate_python(data, extra="forbid" if keys else "ignore")
    except ValidationError as error:
        # A misspelt key also makes the right one missing; the misspelling says more.
        first = min(error.errors(), key=lambda e: e["type"] != "unexpected_keyword_argument")
        place = "".join(f" #{p + 1}" if isinstance(p, int) else f": {p}" for p in first["loc"])
        message = first["msg"].replace("a valid tuple", "a list").removeprefix("Value error, ")
        if first["type"] == "unexpected_keyword_argument":
            message = unknown("key", str(first["loc"][-1]), keys)
        raise UsageError(f"{where}{place}: {message}") from None
