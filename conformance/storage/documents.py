"""Reading the files that users keep, with errors that name the file and the place."""

import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from ..errors import UsageError, unknown

T = TypeVar("T")
LIMIT_BYTES = 2**30


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > LIMIT_BYTES:
            raise UsageError(f"{path}: larger than the limit of {LIMIT_BYTES // 2**30} GiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 at byte {error.start}; save it as UTF-8") from None


def read(path: Path, parse: Callable[[str], Any] = tomllib.loads) -> dict[str, Any]:
    try:
        document = parse(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise UsageError(f"{path}: expected an object at the top level")
    return document


def require_format(path: Path, document: dict[str, Any], newest: int) -> None:
    found = document.get("format")
    if type(found) is not int or found < 1:
        raise UsageError(f"{path}: format: expected a version number such as {newest}")
    if found > newest:
        raise UsageError(
            f"{path}: format {found} is newer than this attncheck, which reads {newest}; upgrade it"
        )


def validated(kind: type[T], data: Any, where: str, keys: Collection[str] = ()) -> T:
    """The data as this dataclass. `keys` are offered in place of a misspelt one."""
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
