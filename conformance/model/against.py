"""What `--against` can name. Nothing is loaded here."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_CHECKPOINTS = (".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".gguf", ".json")
_FORMS = "an ONNX file, a Transformers folder or hub id, or FILE.py:NAME"


@dataclass(frozen=True)
class OnnxFile:
    path: Path

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Pretrained:
    """A Transformers model."""

    name: str
    is_on_the_hub: bool

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Factory:
    """A function of no arguments, which returns a module or a function."""

    file: str
    name: str

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"


@dataclass(frozen=True, eq=False)
class Live:
    """A module or a function in the caller's own process."""

    function: Callable[..., Any]

    def __str__(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))


Against = OnnxFile | Pretrained | Factory | Live
Named = str | os.PathLike[str] | Callable[..., Any]


def parse_against(given: Named) -> Against:
    if callable(given):
        return Live(given)
    if not isinstance(given, str | os.PathLike) or not (text := os.fspath(given)):
        raise UsageError(f"--against takes {_FORMS}, not {given!r}"[:200])
    path, (file, _, name) = Path(text), text.rpartition(":")
    if file.endswith(".py"):
        if not Path(file).is_file():
            raise UsageError(f"{file} does not exist")
        return Factory(file, name)
    if os.path.isdir(text):  # noqa: PTH112, as pathlib raises on a name that is too long.
        if not (path / "config.json").is_file():
            raise UsageError(f"{text} has no config.json; --against takes {_FORMS}")
        return Pretrained(text, is_on_the_hub=False)
    if path.suffix in (".py", *_CHECKPOINTS):
        raise UsageError(f"{text} does not name a whole model; --against takes {_FORMS}")
    if os.path.isfile(text) or path.suffix.lower() == ".onnx":  # noqa: PTH113
        return OnnxFile(path)
    # A mistyped path must not be sent to the hub.
    is_a_path = not isinstance(given, str) or (len(path.parts) > 1 and Path(path.parts[0]).exists())
    if is_a_path or not _HUB_ID.fullmatch(text):
        raise UsageError(f"{text} does not exist")
    return Pretrained(text, is_on_the_hub=True)


def files_of(against: Against | None) -> list[Path]:
    """Those that no report may be written over."""
    match against:
        case OnnxFile(path):
            return [path]
        case Factory(file):
            return [Path(file)]
        case Pretrained(name, is_on_the_hub=False):
            return [Path(name, "config.json")]
    return []
