"""Reading results files, and joining those of several shards and machines."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..baseline.matching import Baseline, Entry, TeamFile
from ..errors import UsageError
from ..judging.naming import settle
from ..results.report import FORMAT, Report, Result
from ..storage.documents import read, require_format, validated

_WORST_LAST = ("unavailable", "unsupported", "pass", "known", "fail", "error")


@dataclass(frozen=True)
class _Environment:
    """The parts that a verdict or a merge depends on."""

    runtimes: dict[str, dict[str, str | bool]] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)
    spec: str | None = None
    shard: tuple[int, int] = (1, 1)
    baseline: tuple[Entry, ...] = ()
    remarks: tuple[str, ...] = ()
    stale_entries: tuple[str, ...] = ()


def load_report(path: Path | str) -> Report:
    """A results file, as any command's `--json` writes it."""
    document = read(path := Path(path), json.loads)
    require_format(path, document, FORMAT)
    report = validated(Report, document, str(path))
    validated(_Environment, report.environment, f"{path}: environment")
    return report


def merge(paths: Sequence[Path | str]) -> Report:
    """One report for these files. A check that several of them hold keeps its worst result."""
    reports = {str(path): load_report(path) for path in paths}
    environments = {name: report.environment for name, report in reports.items()}
    require_one_spec(environments)
    _require_every_shard(environments)
    if len(reports) == 1:
        return next(iter(reports.values()))
    chosen: dict[str, Result] = {}
    for report in reports.values():
        for result in report.results:
            key = f"{report.environment.get('model')} {result.id}"
            both = (chosen.get(key, result), result)
            chosen[key] = max(both, key=lambda r: _WORST_LAST.index(r.status))
    results = settle(list(chosen.values()))
    return Report(_joined(environments, results), results)


def require_one_spec(environments: dict[str, dict[str, Any]]) -> None:
    specs = {found["spec"]: name for name, found in environments.items() if found.get("spec")}
    if len(specs) > 1:
        listed = ", ".join(f"{name} has {spec}" for spec, name in specs.items())
        raise UsageError(f"these results are for different versions of the spec: {listed}")


def _require_every_shard(environments: dict[str, dict[str, Any]]) -> None:
    runs: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    for name, found in environments.items():
        index, count = found.get("shard", (1, 1))
        runs[json.dumps(found.get("selection"), sort_keys=True), count][index] = name
    for (_, count), names in runs.items():
        if missing := [f"{i}/{count}" for i in range(1, min(count, 9999) + 1) if i not in names]:
            raise UsageError(
                f"shard {', '.join(missing[:20])} is missing from the run of "
                f"{', '.join(names.values())}; every shard must have the same selection"
            )


def _joined(environments: dict[str, dict[str, Any]], results: list[Result]) -> dict[str, Any]:
    parts = list(environments.values())
    joined: dict[str, Any] = parts[0] | {"shard": [1, 1], "runtimes": {}, "merged": environments}
    for flag in ("strict", "interrupted"):
        joined[flag] = any(part.get(flag) for part in parts)
    remarks = [line for part in parts for line in part.get("remarks", ())]
    for name in dict.fromkeys(name for part in parts for name in part.get("runtimes", {})):
        found = {f: p["runtimes"][name] for f, p in environments.items() if name in p["runtimes"]}
        down = {file: facts for file, facts in found.items() if "unavailable" in facts}
        up = [facts for file, facts in found.items() if file not in down]
        # Another machine may stand in for one that lacked the runtime, but not another shard.
        holes = any(r.runtime == name and r.status == "unavailable" for r in results)
        facts = [*down.values(), *up][0 if holes else -1]
        required = any(each.get("required") for each in found.values())
        joined["runtimes"][name] = {**facts, "required": required}
        if up and (partly := [f for f in down if environments[f].get("shard", (1, 1))[1] > 1]):
            remarks.append(f"{name} did not run in {', '.join(partly)}.")
        if len(versions := {str(each.get("version")) for each in up}) > 1:
            remarks.append(f"{name} ran at several versions: {', '.join(sorted(versions))}.")
    # No shard alone can tell that an entry is stale.
    entries = (validated(_Environment, part, "environment").baseline for part in parts)
    team = TeamFile(known=tuple(dict.fromkeys(entry for listed in entries for entry in listed)))
    stale = [line for _, _, line in Baseline(team=team).stale(results)]
    return joined | {"remarks": list(dict.fromkeys(remarks)), "stale_entries": stale}
