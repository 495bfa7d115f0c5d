"""A folder in the layout of ONNX's backend tests: writing it, and taking graphs from it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ...exporters.route import Signature
from ...spec.artefacts import Artefact
from ...spec.cases import CASES
from ...spec.dtypes import Array, storage_name
from ...spec.problem import Form
from ...spec.store import SPEC_VERSION
from ..cache import default_cache
from ..errors import UsageError
from ..processes.pool import default_jobs
from ..results.report import Progress, no_progress
from ..storage.documents import read, require_format, validated
from ..storage.files import new_folder
from .checks import ANY_RUNTIME, Check, Selection, plan, stand_in
from .graphs import Export, Graphs, library_versions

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
    outcome: str
    message: str
    data_sets: tuple[DataSet, ...]


@dataclass(frozen=True)
class Index:
    format: int
    spec: str
    libraries: dict[str, str]
    tests: tuple[Test, ...]


def write_bundle(
    folder: Path, selection: Selection, jobs: int | None = None, progress: Progress = no_progress
) -> Index:
    groups: dict[tuple[Signature, str], list[Check]] = defaultdict(list)
    for check in plan(selection, stand_in(ANY_RUNTIME, Artefact.ONNX)):
        groups[check.signature, check.dtype].append(check)
    if not groups:
        raise UsageError("the selection matches no case that has an ONNX graph")
    with new_folder(folder) as staged:
        graphs = Graphs(default_cache(), jobs or default_jobs(), progress)
        try:
            graphs.prepare(signature for signature, _ in groups)
        finally:
            graphs.close()
        tests = []
        for (signature, _), checks in groups.items():
            tests.append(_write_test(staged, graphs[signature], checks))
            progress("writing", len(tests), len(groups))
        index = Index(FORMAT, SPEC_VERSION, library_versions(), tuple(tests))
        (staged / INDEX).write_text(json.dumps(asdict(index), indent=1), encoding="utf-8")
    return index


def _write_test(root: Path, export: Export, checks: list[Check]) -> Test:
    case, route, _, dtype, _ = checks[0]
    if export.outcome != "graph":
        listed = tuple(DataSet(check.case, CASES[check.case].clause, "") for check in checks)
        return Test("", route, dtype, export.outcome, export.data.decode(), listed)
    folder = root / f"test_{route}_{dtype}_{case}".translate(str.maketrans("+-.", "___"))
    folder.mkdir()
    (folder / "model.onnx").write_bytes(export.data)
    data_sets = []
    for number, check in enumerate(checks):
        files = _tensor_files(check.case, dtype, check.signature.form)
        (place := folder / f"test_data_set_{number}").mkdir()
        for name, data in files.items():
            (place / name).write_bytes(data)
        digest = _digest(files[name] for name in sorted(files))
        data_sets.append(DataSet(check.case, CASES[check.case].clause, digest))
    return Test(folder.name, route, dtype, "graph", "", tuple(data_sets))


def _tensor_files(case: str, dtype: str, form: Form) -> dict[str, bytes]:
    from onnx.numpy_helper import from_array

    from ..judging.judge import feed_for, stored_golden

    golden = stored_golden(case, dtype)
    feed = feed_for(golden.problem, form)
    tensors = {f"input_{at}.pb": (x, name) for at, (name, x) in enumerate(feed.items())}
    for at, name in enumerate(form.outputs):
        expected, bound = golden.expected[name], golden.bound[name]
        # The layout wants outputs in the graph's type, and the bound is around those.
        rounded = golden.problem.precision.round(expected)
        tensors[f"output_{at}.pb"] = rounded, name
        tensors[f"bound_{at}.pb"] = _upwards(bound + abs(rounded.astype(float) - expected)), name
    return {file: from_array(*named).SerializeToString() for file, named in tensors.items()}


def _upwards(bound: Array) -> Array:
    return np.asarray(bound * (1 + 2.0**-22), np.float32)


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()


class Bundle:
    """An exported folder as a source of graphs. They may have been edited; the goldens may not."""

    def __init__(self, folder: Path) -> None:
        self.folder, path = folder, folder / INDEX
        if not path.is_file():
            raise UsageError(f"{path}: missing; name a folder that `attncheck export` wrote")
        require_format(path, document := read(path, json.loads), FORMAT)
        self.index = validated(Index, document, str(path))
        if self.index.spec != SPEC_VERSION:
            raise UsageError(
                f"{path}: exported for spec {self.index.spec}, not {SPEC_VERSION}; export it again"
            )
        self.places = {
            (data.case, test.route, storage_name(test.dtype)): test
            for test in self.index.tests
            for data in test.data_sets
        }
        self.export = cache(self._export)

    def take(self, checks: list[Check], graphs: Graphs) -> list[Check]:
        """Those of the checks that the folder holds. Their graphs are put among `graphs`."""
        held = []
        for check in checks:
            if test := self.places.get((check.case, check.route, storage_name(check.dtype))):
                graphs.found[check.signature] = self.export(test)
                held.append(check)
        return held

    def _export(self, test: Test) -> Export:
        if test.outcome != "graph":
            return Export(test.outcome, test.message.encode())
        folder = self.folder / test.folder
        for number, data in enumerate(test.data_sets):
            place = folder / f"test_data_set_{number}"
            if _digest(file.read_bytes() for file in sorted(place.glob("*.pb"))) != data.sha256:
                raise UsageError(f"{place}: missing or edited since the export; export it again")
        return Export("graph", (folder / "model.onnx").read_bytes())
