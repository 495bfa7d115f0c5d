"""The golden files: one safetensors file a case, and a manifest. docs/formats.md describes them."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from .case import Case
from .dtypes import Array, Tensors, numpy_type, storage_name
from .outputs import Output
from .problem import Problem

FORMAT = 1
SPEC_VERSIONS = ("1.0", "1.1", "2.0")
SPEC_VERSION = SPEC_VERSIONS[-1]
SPEC_MAJOR = int(SPEC_VERSION.partition(".")[0])
SHIPPED = Path(__file__).parent / "goldens"
MANIFEST = "manifest.json"
_FILE_LIMIT = 64 * 2**20
_TYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16", "BOOL": "bool", "I64": "int64"}


class GoldenError(Exception):
    """A golden file cannot be trusted. The message names the file and the fault."""


@dataclass(frozen=True, eq=False)
class Golden:
    problem: Problem
    rows: Array
    """The queries that `expected` holds."""
    expected: Tensors
    bound: Tensors

    @property
    def outputs(self) -> Mapping[str, Output]:
        return self.problem.form.outputs

    def full_shape(self, name: str) -> tuple[int, ...]:
        shape = list(self.expected[name].shape)
        if (axis := self.outputs[name].row_axis) is not None:
            shape[axis] = self.problem.sizes.queries
        return tuple(shape)

    def stored_rows(self, name: str, output: Array) -> Array:
        """The part of a whole output that `expected` holds."""
        if self.rows.size == self.problem.sizes.queries:
            return output
        return self.outputs[name].at_rows(output, self.rows)

    def place(self, name: str, index: tuple[Any, ...]) -> list[int]:
        """Where an element of `expected` lies in the whole output."""
        place = [int(i) for i in index]
        if (axis := self.outputs[name].row_axis) is not None:
            place[axis] = int(self.rows[place[axis]])
        return place


def checksum(tensors: Tensors) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def read_tensors(data: bytes) -> Tensors:
    """A safetensors file's contents. Its own NumPy loader does not know bfloat16."""
    return {name: _array(tensor) for name, tensor in safetensors.deserialize(data)}


def _array(tensor: dict[str, Any], kind: str = "") -> Array:
    dtype = numpy_type(kind or _TYPES[tensor["dtype"]])
    return np.frombuffer(bytes(tensor["data"]), dtype).reshape(tensor["shape"])


def _widened(tensor: dict[str, Any]) -> Array:
    if tensor["dtype"] != "BF16":
        return _array(tensor).astype(np.float64)
    # A bfloat16 is the upper half of a float32. Runs in other dtypes then need no ml_dtypes.
    return (_array(tensor, "uint16").astype(np.uint32) << 16).view(np.float32).astype(np.float64)


def _contents(path: Path) -> bytes:
    if not path.is_file():
        raise GoldenError(f"{path}: missing")
    if path.stat().st_size > _FILE_LIMIT:
        raise GoldenError(f"{path}: corrupt (over the limit of {_FILE_LIMIT // 2**20} MiB)")
    return path.read_bytes()


class GoldenStore:
    def __init__(self, folder: Path = SHIPPED) -> None:
        self.folder = folder
        self._stored = lru_cache(maxsize=1024)(self._read)

    @cached_property
    def entries(self) -> dict[str, dict[str, Any]]:
        path = self.folder / MANIFEST
        try:
            manifest = json.loads(_contents(path))
            version, entries = manifest["format"], dict(manifest["cases"])
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise GoldenError(f"{path}: corrupt ({error})") from None
        if version != FORMAT:
            raise NewerGoldens(
                f"{path}: format {version}, but this attncheck reads {FORMAT}; upgrade it"
            )
        return entries

    def path(self, case: Case) -> Path:
        return self.folder / f"{case.name}.safetensors"

    def tensors(self, case: Case) -> Tensors:
        return {name: _array(tensor) for name, tensor in self._stored(case).items()}

    def _read(self, case: Case) -> dict[str, dict[str, Any]]:
        path = self.path(case)
        if not isinstance(entry := self.entries.get(case.name), dict):
            raise GoldenError(f"{path}: missing from the manifest")
        try:
            data = _contents(path)
            stored = dict(safetensors.deserialize(data))
        except safetensors.SafetensorError as error:
            raise GoldenError(f"{path}: corrupt ({error})") from None
        if hashlib.sha256(data).hexdigest() != entry.get("sha256"):
            raise GoldenError(f"{path}: edited, its checksum is not the manifest's")
        return stored

    def load(self, case: Case, dtype: str) -> Golden:
        stored, storage = self._stored(case), storage_name(dtype)

        def section(prefix: str, decode: Callable[[Any], Array]) -> Tensors:
            names = (name for name in stored if name.startswith(prefix))
            return {name.removeprefix(prefix): decode(stored[name]) for name in names}

        if inputs := section(f"{storage}/input/", _array):
            problem = Problem(case.form, case.sizes, dtype, inputs)
        else:
            problem = case.problem(dtype)
            if checksum(problem.tensors) != self.entries[case.name]["inputs_sha256"][storage]:
                raise GoldenError(f"{self.path(case)}: stale, the case's inputs have changed")
        expected = section(f"{storage}/expected/", _widened)
        return Golden(problem, case.rows, expected, section(f"{dtype}/bound/", _widened))


class NewerGoldens(GoldenError):
    """The folder is from a later release, and must not be overwritten."""
