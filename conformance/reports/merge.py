"""Reading results files, and joining those of several shards and machines."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

from ..baseline.entries import Entry
from ..baseline.staleness import stale_entries
from ..errors import UsageError
from ..results import encoding
from ..results.environment import CheckedFile, RuntimeInfo, Shortfall
from ..results.outcome import cut_short, shortfalls
from ..results.result import Result
from ..storage.documents import validated
from .groups import grouped
from .report import Report

T = TypeVar("T")
Files = dict[str, Report]
"""Reports by the names of their files."""
_WORST_LAST = ("unavailable", "unsupported", "pass", "known", "fail", "error")


def load_report(path: Path | str) -> Report:
    """A results file, as any command's `--json` writes it."""
    return Report(*encoding.load(Path(path)))


def merge(paths: Path | str | Sequence[Path | str]) -> Report:
    """One report for these files. A check that several of them hold keeps its worst result.

    Each job answers for what it was asked: no other makes up for what it did not compare.
    """
    several = [paths] if isinstance(paths, Path | str) else paths
    files = {str(path): load_report(path) for path in several}
    if not files:
        raise UsageError("name at least one results file")
    return merged(files)


def merged(files: Files) -> Report:
    _require_one_spec(files)
    runs = _whole_runs(files)
    if len(files) == 1:
        return next(iter(files.values()))
    joined = _joined(files)
    entries = [entry for name, report in files.items() for entry in _baseline(name, report)]
    environment = replace(
        joined.context,
        owed=(),
        unmet=_unique(shortfall for run in runs for shortfall in _shortfalls(run)),
        baseline=tuple(entry.as_document() for entry in _unique(entries)),
        # No shard alone can tell that an entry is stale.
        stale_entries=tuple(map(str, stale_entries(_unique(entries), joined.results))),
        merged={name: report.environment for name, report in files.items()},
    )
    return Report(environment.with_remarks(*_uneven_runtimes(files)), joined.results)


def _require_one_spec(files: Files) -> None:
    specs = {report.context.spec: name for name, report in files.items() if report.context.spec}
    if len(specs) > 1:
        listed = ", ".join(f"{name} has {spec}" for spec, name in specs.items())
        raise UsageError(f"these results are for different versions of the spec: {listed}")


def _whole_runs(files: Files) -> list[Files]:
    """The files of each run: one, or all its shards."""
    runs: dict[object, Files] = defaultdict(dict)
    for name, report in files.items():
        context, count = report.context, report.context.shard[1]
        runs[name if count == 1 else (json.dumps(context.selection), count)][name] = report
    for run in runs.values():
        present = {report.context.shard[0] for report in run.values()}
        count = next(iter(run.values())).context.shard[1]
        absent = (f"{index}/{count}" for index in range(1, count + 1) if index not in present)
        if missing := ", ".join(islice(absent, 20)):
            raise UsageError(
                f"shard {missing} is missing from the run of {', '.join(run)};"
                " every shard must have the same selection"
            )
    return list(runs.values())


def _shortfalls(run: Files) -> list[Shortfall]:
    def told_of(names: str, found: Iterable[Shortfall]) -> list[Shortfall]:
        return [replace(shortfall, reason=f"{names}: {shortfall.reason}") for shortfall in found]

    short: list[Shortfall] = []
    for name, report in run.items():
        short += report.context.unmet or told_of(name, cut_short(report.context, report.results))
    whole = _joined(run)
    return short or told_of(", ".join(run), shortfalls(whole.context, whole.results))


def _joined(files: Files) -> Report:
    worst: dict[object, Result] = {}
    for report in files.values():
        for result in report.results:
            key = result.file, result.check_id
            worst[key] = max(worst.get(key, result), result, key=_badness)
    parts = [report.context for report in files.values()]
    names = _unique(name for part in parts for name in part.runtimes)
    general = [part for part in parts if not part.model]
    environment = replace(
        parts[0],
        shard=(1, 1),
        planned=None,
        runtimes={n: _telling([p.runtimes[n] for p in parts if n in p.runtimes]) for n in names},
        owed=_unique(demand for part in parts for demand in part.owed),
        not_tested=_unique(gap for part in general for gap in part.not_tested),
        remarks=_unique(line for part in general for line in part.remarks),
        model=None,
        files=_each_model_once(file for report in files.values() for file in report.files),
        is_partial=any(part.is_partial for part in parts),
        strict=any(part.strict for part in parts),
        build_only=any(part.build_only for part in parts),
        interrupted=any(part.interrupted for part in parts),
    )
    return Report(environment, list(worst.values()))


def _each_model_once(files: Iterable[CheckedFile]) -> tuple[CheckedFile, ...]:
    """One that was checked on several machines keeps its worst verdict, and all that they said."""
    return tuple(
        replace(
            max(each, key=lambda file: file.status),
            remarks=_unique(line for file in each for line in file.remarks),
            not_tested=_unique(gap for file in each for gap in file.not_tested),
        )
        for each in grouped(files, lambda file: file.path).values()
    )


def _badness(result: Result) -> tuple[int, float]:
    return _WORST_LAST.index(result.status), result.ratio or 0


def _telling(each: list[RuntimeInfo]) -> RuntimeInfo:
    """A machine that had a runtime stands in for one that lacked it, unless that required it."""
    missed = [runtime for runtime in each if runtime.required and not runtime.started]
    started = [runtime for runtime in each if runtime.started]
    chosen = (missed or started or each)[0]
    return replace(chosen, required=any(runtime.required for runtime in each))


def _uneven_runtimes(files: Files) -> Iterator[str]:
    by_name: dict[str, dict[str, RuntimeInfo]] = defaultdict(dict)
    for file, report in files.items():
        for name, runtime in report.context.runtimes.items():
            by_name[name][file] = runtime
    for name, by_file in by_name.items():
        versions = {r.about.get("version", "unknown") for r in by_file.values() if r.started}
        shards = [file for file in by_file if files[file].context.shard[1] > 1]
        if versions and (absent := [file for file in shards if not by_file[file].started]):
            yield f"{name} did not run in {', '.join(absent)}."
        if len(versions) > 1:
            yield f"{name} ran at several versions: {', '.join(sorted(versions))}."


def _baseline(name: str, report: Report) -> tuple[Entry, ...]:
    return validated(tuple[Entry, ...], report.context.baseline, f"{name}: environment: baseline")


def _unique(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
