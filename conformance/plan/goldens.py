"""Making and verifying the golden files."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from threadpoolctl import ThreadpoolController

from ...reference.bound import expected_and_bound
from ...spec.case import Case
from ...spec.cases import CASES
from ...spec.dtypes import PRECISIONS, Array, Tensors, numpy_type, storage_name
from ...spec.problem import Form
from ...spec.store import (
    FORMAT,
    MANIFEST,
    SHIPPED,
    SPEC_VERSION,
    GoldenError,
    GoldenStore,
    NewerGoldens,
    checksum,
)
from ..errors import UsageError
from ..storage.documents import MIB, read_bytes
from ..storage.files import write_file

_STORED_INPUT_ELEMENTS = 6000
"""Larger inputs are drawn again when needed, and checked against a checksum."""
# Another BLAS moves the last bit of a float64 result, and so at times the last stored bit.
_SAME_VALUE, _SAME_BOUND = 2.0**-22, 2.0**-5
_MANIFEST_START = re.compile(rb'"format":\s*\d+,\s*"spec":')
_MANIFEST_LIMIT = 64 * MIB
_PLAIN = asdict(Form())
_BLAS = ThreadpoolController()


def verify(folder: Path = SHIPPED, cases: Iterable[Case] = CASES.values()) -> list[str]:
    """Everything that is wrong with the folder, a line each."""
    store, cases = GoldenStore(folder), list(cases)
    try:
        listed = store.entries.keys() - {case.name for case in cases}
    except GoldenError as error:
        return [str(error)]
    problems = [_difference(store, case, *_compute(case)) for case in cases]
    problems += [f"{path}: orphaned, no case has this name" for path in _orphans(store, cases)]
    problems += [f"{folder / MANIFEST}: orphaned entry {name}" for name in sorted(listed)]
    return [problem for problem in problems if problem]


def regenerate(folder: Path = SHIPPED, cases: Iterable[Case] = CASES.values()) -> list[str]:
    """Bring the folder up to date, leaving alone what has not really changed. Says what did."""
    store, cases = _store_to_update(folder), list(cases)
    entries, changes, files = {}, [], {}
    for case in cases:
        tensors, entry = _compute(case)
        if difference := _difference(store, case, tensors, entry):
            files[store.path(case)] = data = safetensors.numpy.save(tensors)
            _require_ours(store, case, data)
            entries[case.name] = {**entry, "sha256": hashlib.sha256(data).hexdigest()}
            changes.append(f"wrote {difference}")
        else:
            entries[case.name] = store.entries[case.name]
    for path, data in files.items():
        write_file(path, data)
    if files or entries != store.entries:
        write_file(folder / MANIFEST, _manifest(entries))
    return changes + _remove_orphans(store, cases)


def _store_to_update(folder: Path) -> GoldenStore:
    """A manifest that is missing, or ours and damaged, counts as an empty one."""
    store, manifest = GoldenStore(folder), folder / MANIFEST
    try:
        store.entries  # noqa: B018
    except NewerGoldens as error:
        raise UsageError(str(error)) from None
    except GoldenError:
        store.entries = {}
    if manifest.exists() and not _MANIFEST_START.search(read_bytes(manifest, _MANIFEST_LIMIT)):
        raise UsageError(f"{manifest} is not a manifest of goldens; name another folder")
    return store


def _require_ours(store: GoldenStore, case: Case, fresh: bytes) -> None:
    """An unlisted file is the user's, unless an interrupted run has just left it there."""
    path = store.path(case)
    if case.name in store.entries or not os.path.lexists(path):
        return
    if not path.is_file() or path.stat().st_size != len(fresh) or path.read_bytes() != fresh:
        raise UsageError(f"{path} is in no manifest of goldens; move it, or name another folder")


def _manifest(entries: dict[str, dict[str, Any]]) -> str:
    """A line for each case, so that a change to one shows as that."""
    lines = ",\n".join(f"{json.dumps(n)}: {json.dumps(entry)}" for n, entry in entries.items())
    return f'{{"format": {FORMAT}, "spec": "{SPEC_VERSION}", "cases": {{\n{lines}\n}}}}\n'


def _remove_orphans(store: GoldenStore, cases: list[Case]) -> list[str]:
    """Only a file that the old manifest vouches for is ours to delete."""
    changes = []
    for path in _orphans(store, cases):
        entry = store.entries.get(path.stem)
        if isinstance(entry, dict) and _sha256(path) == entry.get("sha256"):
            path.unlink()
            changes.append(f"removed {path}: no case has this name")
        else:
            changes.append(f"kept {path}: it is not a golden; move it away")
    return changes


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _orphans(store: GoldenStore, cases: list[Case]) -> list[Path]:
    return sorted(set(store.folder.glob("*.safetensors")) - {store.path(case) for case in cases})


def _compute(case: Case) -> tuple[Tensors, dict[str, Any]]:
    tensors: Tensors = {}
    checksums = {}
    for dtype in PRECISIONS:
        problem = case.problem(dtype)
        # The matrices are small: more BLAS threads only wait for each other, for long if busy.
        with _BLAS.limit(limits=1):
            expected, bound = expected_and_bound(problem, case.rows)
        tensors |= {f"{dtype}/bound/{name}": _round_up(x) for name, x in bound.items()}
        if dtype != storage_name(dtype):
            continue
        tensors |= {f"{dtype}/expected/{n}": x.astype(np.float32) for n, x in expected.items()}
        checksums[dtype] = checksum(problem.tensors)
        if sum(x.size for x in problem.tensors.values()) <= _STORED_INPUT_ELEMENTS:
            tensors |= {f"{dtype}/input/{name}": x for name, x in problem.tensors.items()}
    entry = {
        "file": GoldenStore().path(case).name,
        "clause": case.clause,
        "catches": case.catches,
        "form": {key: value for key, value in asdict(case.form).items() if value != _PLAIN[key]},
        "sizes": asdict(case.sizes),
        **({"rows": case.rows.tolist()} if case.rows.size < case.sizes.queries else {}),
        "inputs_sha256": checksums,
    }
    as_stored = json.loads(json.dumps(entry))  # Tuples come back as lists.
    return {name: np.ascontiguousarray(x) for name, x in tensors.items()}, as_stored


def _round_up(bound: Array) -> Array:
    """To bfloat16, which has the range that a bound needs and all the digits that it deserves."""
    bits = bound.astype(np.float32).view(np.uint32)
    return np.asarray((bits + 65535 >> 16).astype(np.uint16).view(numpy_type("bfloat16")))


def _difference(store: GoldenStore, case: Case, tensors: Tensors, entry: dict[str, Any]) -> str:
    """How the stored case differs from these fresh values, or nothing if it really does not."""
    try:
        stored = store.tensors(case)
    except GoldenError as error:
        return str(error)
    found = []
    if changed := [key for key in entry if entry[key] != store.entries[case.name].get(key)]:
        found.append(f"{', '.join(changed)} changed")
    layout = [{name: (x.shape, x.dtype) for name, x in side.items()} for side in (stored, tensors)]
    if layout[0] != layout[1]:
        return f"{store.path(case)}: stale, {'; '.join([*found, 'it holds other tensors'])}"
    moves: dict[str, float] = {}
    for name, new in tensors.items():
        kind = name.split("/")[1]
        if new.tobytes() == stored[name].tobytes():
            continue
        with np.errstate(invalid="ignore"):
            move = np.nan_to_num(abs(new.astype(float) - stored[name].astype(float)), nan=np.inf)
        slack = {"input": 0.0, "expected": _SAME_VALUE, "bound": _SAME_BOUND}[kind]
        allowed = slack * abs(new.astype(float)) if slack else 0.0
        if kind == "expected":  # An element that nearly cancels has the noise of its larger terms.
            allowed += 1e-6 * tensors[name.replace("/expected/", "/bound/")].astype(float)
        if (move > allowed).any():
            moves[kind] = max(moves.get(kind, 0.0), float(move.max()))
    found += [f"{kind} values moved by up to {move:.3g}" for kind, move in moves.items()]
    return f"{store.path(case)}: stale, {'; '.join(found)}" if found else ""
