"""The golden files: one safetensors file a case, and a manifest. docs/formats.md describes them."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from .case import Case
from .dtypes import BFLOAT16, Array, Tensors, storage_name
from .problem import Problem

FORMAT = 1
SPEC_VERSION = "1.0"
SHIPPED = Path(__file__).parent / "goldens"
MANIFEST = "manifest.json"
_TYPES: dict[str, Any] = {"F32": "<f4", "F16": "<f2", "BF16": BFLOAT16, "BOOL": "?", "I64": "<i8"}


class GoldenError(Exception):
    """A golden file cannot be trusted. The message names the file and the fault."""


@dataclass(frozen=True, eq=False)
class Golden:
    problem: Problem
    rows: Array
    """The queries that `expected` holds."""
    expected: Tensors
    bound: Tensors

    def _is_partial(self, name: str) -> bool:
        return name in ("out", "weights") and self.rows.size < self.problem.sizes.queries

    def full_shape(self, name: str) -> tuple[int, ...]:
        *outer, rows, last = self.expected[name].shape
        return (*outer, self.problem.sizes.queries if self._is_partial(name) else rows, last)

    def stored_rows(self, name: str, output: Array) -> Array:
        return output[..., self.rows, :] if self._is_partial(name) else output

    def place(self, name: str, index: tuple[Any, ...]) -> list[int]:
        """Where an element of `expected` lies in the whole output."""
        *outer, row, last = map(int, index)
        return [*outer, int(self.rows[row]) if self._is_partial(name) else row, last]


def checksum(tensors: Tensors) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def read_tensors(data: bytes) -> Tensors:
    """A safetensors file's contents. Its own NumPy loader does not know bfloat16."""
    return {
        name: np.frombuffer(bytes(tensor["data"]), _TYPES[tensor["dtype"]]).reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(data)
    }


class GoldenStore:
    def __init__(self, folder: Path = SHIPPED) -> None:
        self.folder = folder
        self.tensors = lru_cache(maxsize=1024)(self._tensors)

    @cached_property
    def entries(self) -> dict[str, dict[str, Any]]:
        path = self.folder / MANIFEST
        try:
            manifest = json.loads(path.read_bytes())
            version, entries = manifest["format"], dict(manifest["cases"])
        except FileNotFoundError:
            raise GoldenError(f"{path}: missing") from None
        except (ValueError, LookupError, TypeError) as error:
            raise GoldenError(f"{path}: corrupt ({error})") from None
        if version != FORMAT:
            raise NewerGoldens(
                f"{path}: format {version}, but this attncheck reads {FORMAT}; upgrade it"
            )
        return entries

    def path(self, case: Case) -> Path:
        return self.folder / f"{case.name}.safetensors"

    def _tensors(self, case: Case) -> Tensors:
        path = self.path(case)
        if not isinstance(entry := self.entries.get(case.name), dict):
            raise GoldenError(f"{path}: missing from the manifest")
        try:
            data = path.read_bytes()
            stored = read_tensors(data)
        except FileNotFoundError:
            raise GoldenError(f"{path}: missing") from None
        except safetensors.SafetensorError as error:
            raise GoldenError(f"{path}: corrupt ({error})") from None
        if hashlib.sha256(data).hexdigest() != entry.get("sha256"):
            raise GoldenError(f"{path}: edited, its checksum is not the manifest's")
        return stored

    def load(self, case: Case, dtype: str) -> Golden:
        tensors, storage = self.tensors(case), storage_name(dtype)

        def section(prefix: str) -> Tensors:
            return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}

        if inputs := section(f"{storage}/input/"):
            problem = Problem(case.form, case.sizes, dtype, inputs)
        else:
            problem = case.problem(dtype)
            if checksum(problem.tensors) != self.entries[case.name]["inputs_sha256"][storage]:
                raise GoldenError(f"{self.path(case)}: stale, the case's inputs have changed")
        expected, bound = (
            {name: tensor.astype(np.float64) for name, tensor in section(prefix).items()}
            for prefix in (f"{storage}/expected/", f"{dtype}/bound/")
        )
        return Golden(problem, case.rows, expected, bound)


class NewerGoldens(GoldenError):
    """The folder is from a later release, and must not be overwritten."""
