"""The files that a command names, and the name that each has in check ids."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import UsageError


class ModelFile(NamedTuple):
    path: Path
    label: str
    was_named: bool
    """False if it was only found in a folder."""


def model_files(paths: Sequence[Path]) -> list[ModelFile]:
    """A folder stands for every ONNX file in it and below it."""
    if not paths:
        raise UsageError("name at least one ONNX file or folder")
    found: dict[str, tuple[Path, bool]] = {}
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist")
        for file in _within(path) if path.is_dir() else [path]:
            key = os.path.abspath(file)  # noqa: PTH100, as a hub's files are links to blobs.
            found[key] = file, file == path or found.get(key, (file, False))[1]
    common = os.path.commonpath([Path(key).parent for key in found])
    return [
        ModelFile(
            file, ":".join(Path(key).relative_to(common).parts).removesuffix(file.suffix), named
        )
        for key, (file, named) in found.items()
    ]


def _within(folder: Path) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() == ".onnx"
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise UsageError(f"{folder} holds no .onnx file")
    return files
