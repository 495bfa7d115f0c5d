"""Writing files so that a failure loses nothing."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import UsageError


def write_atomically(path: Path, data: bytes | str) -> None:
    content = data.encode() if isinstance(data, str) else data
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)  # A pipe or device such as /dev/stdout must not be replaced.
        else:
            _replace(path.resolve(), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _replace(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def require_writable(*paths: Path | None) -> None:
    """Refuse, before any work is done, an output file that could not be written after it."""
    given = [path for path in paths if path]
    for path in given:
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a folder")
        if path.exists() and not path.is_file():
            continue
        if sum(other.resolve() == path.resolve() for other in given) > 1:
            raise UsageError(f"{path} is named for two different outputs")
        if path.exists() and not os.access(path, os.W_OK):
            raise UsageError(f"cannot write {path}: it is read-only")
        try:
            tempfile.TemporaryFile(dir=_nearest_folder(path)).close()
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A place to fill, whose contents become the folder's only if nothing goes wrong."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder; name a new one")
    require_writable(folder / "file")
    with tempfile.TemporaryDirectory(".partial", ".", _nearest_folder(folder / "file")) as staged:
        yield Path(staged)
        folder.mkdir(parents=True, exist_ok=True)
        for path in Path(staged).iterdir():
            path.rename(folder / path.name)


def _nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.exists())
