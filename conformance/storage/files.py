"""Writing files and folders so that a failure loses nothing and blocks no retry."""

import os
import shutil
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import UsageError

_PARTIAL = ".attncheck-{}.partial"


def write_file(path: Path, data: bytes | str) -> None:
    """Replace a file whole or not at all. A stream is added to."""
    content = data.encode() if isinstance(data, str) else data
    try:
        if (descriptor := _descriptor(path)) is not None:
            if sys.stdout:
                sys.stdout.flush()
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(content)
        elif is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def is_stream(path: Path) -> bool:
    """Whether this is a pipe, a device, or a log that others write to as well."""
    if not path.exists():
        return False
    job_summary = Path(os.environ.get("GITHUB_STEP_SUMMARY", os.devnull))
    return not path.is_file() or _descriptor(path) is not None or same_file(path, job_summary)


def same_file(one: Path, other: Path) -> bool:
    """Through links of either kind, and for files that do not exist yet."""
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _descriptor(path: Path) -> int | None:
    """The open descriptor that a path such as /dev/stdout stands for.

    The shell may have pointed it at a log. Opened by name, that log would lose its contents.
    """
    candidates = [1, 2]
    if path.parent.name == "fd" and path.name.isdecimal():
        candidates.append(int(path.name))
    for descriptor in candidates:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _replace(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(_PARTIAL.format(uuid.uuid4().hex))
    try:
        with partial.open("xb") as file:
            with suppress(FileNotFoundError):
                _take_permissions(partial, target.stat())
            file.write(content)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _take_permissions(path: Path, old: os.stat_result) -> None:
    if sys.platform != "win32":
        # Only root may give a file away, but any member may give it to a group.
        for owner in (-1, old.st_uid):
            with suppress(OSError):
                os.chown(path, owner, old.st_gid)
    path.chmod(stat.S_IMODE(old.st_mode))


def require_writable(path: Path) -> None:
    """Refuse, before any work is done, a file that could not be written after it."""
    try:
        with suppress(FileNotFoundError):
            path.stat()  # It tells a loop of links from a file that is not there yet.
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a folder")
        if is_stream(path):
            return
        if path.exists() and not os.access(path, os.W_OK):
            raise UsageError(f"cannot write {path}: it is read-only")
        _try_writing_in(Path(os.path.realpath(path)).parent)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def require_writable_folder(folder: Path) -> None:
    try:
        _try_writing_in(folder)
    except OSError as error:
        raise UsageError(f"cannot write in {folder}: {error.strerror}") from None


def _try_writing_in(folder: Path) -> None:
    """Or in the nearest folder above it, if it has yet to be made."""
    with suppress(FileNotFoundError):
        folder.stat()
    tempfile.TemporaryFile(dir=_nearest_folder(Path(os.path.realpath(folder)))).close()


def require_new_folder(folder: Path) -> None:
    """What a killed command left there does not count as contents."""
    if folder.exists() and (not folder.is_dir() or set(folder.iterdir()) - _leftovers(folder)):
        raise UsageError(f"{folder} exists and is not an empty folder; name a new one")
    require_writable_folder(folder)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A place to fill, whose contents become the folder's only if nothing goes wrong."""
    require_new_folder(folder)
    folder = Path(os.path.realpath(folder))
    for leftover in _leftovers(folder):
        shutil.rmtree(leftover, ignore_errors=True)
    staged = _nearest_folder(folder) / _PARTIAL.format(uuid.uuid4().hex)
    try:
        staged.mkdir()
        yield staged
        _move_contents(staged, folder)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A folder from which a file can be renamed to this path. It is removed whatever happens."""
    scratch = _nearest_folder(path.absolute().parent) / _PARTIAL.format(uuid.uuid4().hex)
    try:
        scratch.mkdir()
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _move_contents(staged: Path, folder: Path) -> None:
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(folder)
        return
    # The folder is the user's, with their permissions, and may be where their shell stands.
    names = [path.name for path in staged.iterdir()]
    try:
        for name in names:
            (staged / name).rename(folder / name)
    except BaseException:
        for name in names:
            if not (staged / name).exists():
                (folder / name).rename(staged / name)
        raise


def _leftovers(folder: Path) -> set[Path]:
    return set(folder.glob(_PARTIAL.format("*")))


def _nearest_folder(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())
