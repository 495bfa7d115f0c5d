"""Results as JSON, and back. docs/formats.md describes the file."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..storage.documents import Document, read_json, require_format, validated
from .demands import ByPlace, Names
from .environment import Environment, RuntimeInfo
from .ids import CheckId
from .outcome import Outcome
from .result import Result

FORMAT = 1
_OURS = {field.name for field in fields(RuntimeInfo)}


def to_json(
    environment: Environment, results: Sequence[Result], verdict: Outcome, not_tested: list[str]
) -> str:
    """One result to a line, so that the file can be searched and compared as text."""
    encode = json.JSONEncoder(allow_nan=False).encode
    head = {
        "format": FORMAT,
        "environment": encode_environment(environment),
        "verdict": {**verdict._asdict(), "not_tested": not_tested},
    }
    lines = ",\n".join(encode(encode_result(result)) for result in results)
    return f'{encode(head).removesuffix("}")}, "results": [\n{lines}\n]}}\n'


def encode_result(result: Result) -> Document:
    parts = {"id": result.id, "case": result.case, "runtime": result.runtime, "dtype": result.dtype}
    row = parts | vars(result) | {"damage": result.damage and vars(result.damage)}
    del row["check_id"]
    return row


def encode_environment(environment: Environment) -> Document:
    document = _without_nulls(asdict(environment))
    for name, runtime in document["runtimes"].items():
        about = runtime.pop("about")
        document["runtimes"][name] = {**about, **_without_nulls(runtime)}
    plain: Document = json.loads(json.dumps(document))  # With lists, as a reader of the file gets.
    return plain


def _without_nulls(document: Document) -> Document:
    return {key: value for key, value in document.items() if value is not None}


def load(path: Path) -> tuple[Environment, list[Result]]:
    document = read_json(path)
    require_format(path, document, FORMAT)
    return decode(document, str(path))


def decode(document: Document, where: str) -> tuple[Environment, list[Result]]:
    results = _decode_results(document.get("results"), f"{where}: results")
    stored = validated(Document, document.get("environment"), f"{where}: environment")
    environment = _decode_environment(stored, f"{where}: environment")
    if "owed" not in stored:
        environment = _migrated(environment, results, where)
    if path := (environment.model or {}).get("path"):  # 0.1.0 named the model only once.
        results = [replace(r, file=r.file or str(path)) if r.is_of_a_model else r for r in results]
    return environment, results


def _decode_results(rows: Any, where: str) -> list[Result]:
    if not isinstance(rows, list):
        raise UsageError(f"{where}: expected a list")
    ids = []
    for number, row in enumerate(rows, 1):
        try:
            ids.append(CheckId.parse(row["id"]))
        except (UsageError, LookupError, TypeError, AttributeError):
            raise UsageError(f"{where} #{number}: id: expected case/route/runtime/dtype") from None
    given = [row | {"check_id": check} for row, check in zip(rows, ids, strict=True)]
    return validated(list[Result], given, where)


def _decode_environment(stored: Document, where: str) -> Environment:
    listed = validated(dict[str, Document], stored.get("runtimes", {}), f"{where}: runtimes")
    runtimes = {
        name: facts | {"about": {k: str(v) for k, v in facts.items() if k not in _OURS}}
        for name, facts in listed.items()
    }
    environment = validated(Environment, stored | {"runtimes": runtimes}, where)
    if not 1 <= environment.shard[0] <= environment.shard[1]:
        raise UsageError(f"{where}: shard: expected [I, N] with I from 1 to N")
    return environment


def _migrated(environment: Environment, results: list[Result], where: str) -> Environment:
    """0.1.0 did not write what was owed, but its selection tells."""
    selection = environment.selection or {}
    named = {kind: selection.get(kind, ()) for kind in ("runtimes", "routes", "dtypes")}
    names = validated(Names, named, f"{where}: environment: selection")
    owed = names.demands(ByPlace(results))
    return replace(environment, owed=owed, is_partial=bool(selection.get("pattern")))
