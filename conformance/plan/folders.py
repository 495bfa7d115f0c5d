"""A folder in the layout of ONNX's backend tests: writing it, and taking graphs from it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from ...exporters.route import Signature
from ...spec.artefacts import Call
from ...spec.dtypes import Array, storage_name
from ...spec.store import SPEC_VERSION, SPEC_VERSIONS
from ..cache import default_cache
from ..errors import UsageError
from ..results.progress import Progress, no_progress
from ..storage.documents import MIB, read_bytes, read_json, require_format, validated
from ..storage.files import new_folder, require_new_folder
from .checks import Check
from .graphs import Export, ExportCause, Graphs, NoGraph, library_versions
from .inputs import feed_for, golden_for
from .plans import make_plan
from .selection import Selection
from .targets import ANY_RUNTIME

_FILE_LIMIT = 256 * MIB
"""For a graph or a tensor. The largest that we write has a tenth of it."""
FORMAT = 1
INDEX = "index.json"


@dataclass(frozen=True)
class DataSet:
    case: str
    clause: str
    sha256: str
    """Of its files, joined in the order of their names."""


@dataclass(frozen=True, eq=False)
class Test:
    """One graph. Its data sets lie in `test_data_set_0` and on, in this order."""

    folder: str
    route: str
    dtype: str
    outcome: Literal["graph"] | ExportCause
    message: str
    data_sets: tuple[DataSet, ...]


@dataclass(frozen=True)
class Index:
    format: int
    spec: str
    libraries: dict[str, str]
    tests: tuple[Test, ...]


def write_folder(
    folder: Path, selection: Selection, jobs: int | None = None, progress: Progress = no_progress
) -> Index:
    groups: dict[tuple[Signature, str], list[Check]] = defaultdict(list)
    for check in make_plan(selection, [ANY_RUNTIME]).checks[ANY_RUNTIME]:
        groups[check.signature, check.place.dtype].append(check)
    require_new_folder(folder)
    with closing(Graphs(jobs, progress)) as graphs:
        graphs.prepare(signature for signature, _ in groups)
    default_cache().trim()
    with new_folder(folder) as staged:
        tests = []
        for (signature, _), checks in groups.items():
            tests.append(_write_test(staged, graphs[signature], checks))
            progress("writing", len(tests), len(groups))
        index = Index(FORMAT, SPEC_VERSION, library_versions(), tuple(tests))
        (staged / INDEX).write_text(json.dumps(asdict(index), indent=1), encoding="utf-8")
    return index


def _write_test(root: Path, export: Export, checks: list[Check]) -> Test:
    assert not isinstance(export, Call)
    route, _, dtype = checks[0].place
    if isinstance(export, NoGraph):
        listed = tuple(DataSet(check.case, check.purpose.clause, "") for check in checks)
        return Test("", route, dtype, export.cause, export.message, listed)
    folder = root / f"test_{route}_{dtype}_{checks[0].case}".translate(str.maketrans("+-.", "___"))
    folder.mkdir()
    (folder / "model.onnx").write_bytes(export)
    data_sets = []
    for number, check in enumerate(checks):
        files = _tensor_files(check)
        (place := folder / f"test_data_set_{number}").mkdir()
        for name, data in files.items():
            (place / name).write_bytes(data)
        digest = _digest(files[name] for name in sorted(files))
        data_sets.append(DataSet(check.case, check.purpose.clause, digest))
    return Test(folder.name, route, dtype, "graph", "", tuple(data_sets))


def _tensor_files(check: Check) -> dict[str, bytes]:
    from onnx.numpy_helper import from_array

    golden, form = golden_for(check), check.signature.form
    feed = feed_for(golden.problem, form)
    tensors = {f"input_{at}.pb": (x, name) for at, (name, x) in enumerate(feed.items())}
    for at, (name, output) in enumerate(form.outputs.items()):
        expected, bound = golden.expected[name], golden.bound[name]
        # The layout wants outputs in the graph's type, and the bound is around those.
        rounded = expected.astype(np.float32).astype(output.storage(golden.problem.dtype))
        tensors[f"output_{at}.pb"] = rounded, name
        tensors[f"bound_{at}.pb"] = _upwards(bound + abs(rounded.astype(float) - expected)), name
    return {file: from_array(*named).SerializeToString() for file, named in tensors.items()}


def _upwards(bound: Array) -> Array:
    return np.asarray(bound * (1 + 2.0**-22), np.float32)


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


class ExportedFolder:
    """A source of graphs. They may have been edited; the goldens may not."""

    def __init__(self, folder: Path) -> None:
        self.folder, path = folder, folder / INDEX
        if not path.is_file():
            raise UsageError(f"{path}: missing; name a folder that `attncheck export` wrote")
        require_format(path, document := read_json(path), FORMAT)
        self.index = validated(Index, document, str(path))
        # A case's form and sizes never change, so the graphs of an earlier spec still fit.
        if self.index.spec not in SPEC_VERSIONS:
            raise UsageError(
                f"{path}: exported for spec {self.index.spec}, and this attncheck has"
                f" {SPEC_VERSION}; upgrade it"
            )
        self._tests = {
            (data.case, test.route, storage_name(test.dtype)): test
            for test in self.index.tests
            for data in test.data_sets
        }
        self._read_once = cache(self._read)

    def holds(self, check: Check) -> bool:
        return _key(check) in self._tests

    def graphs(self, checks: Iterable[Check]) -> dict[Signature, Export]:
        return {check.signature: self._read_once(self._tests[_key(check)]) for check in checks}

    def _read(self, test: Test) -> Export:
        if test.outcome != "graph":
            return NoGraph(test.outcome, test.message)
        folder = self.folder / test.folder
        for number, data in enumerate(test.data_sets):
            place = folder / f"test_data_set_{number}"
            files = sorted(place.glob("*.pb"))
            if _digest(read_bytes(file, _FILE_LIMIT) for file in files) != data.sha256:
                raise UsageError(f"{place}: missing or edited since the export; export it again")
        return read_bytes(folder / "model.onnx", _FILE_LIMIT)


def _key(check: Check) -> tuple[str, str, str]:
    return check.case, check.place.route, storage_name(check.place.dtype)
