"""Write a run's failures to a team's baseline, keeping the comments and reasons already there."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import tomlkit

from ...runners.registry import runtimes
from ..plan.checks import matcher
from ..results.report import Report, Result
from ..storage.documents import read_text
from ..storage.files import write_atomically
from .matching import FORMAT, Baseline, Compared, every_id, gist, load_baseline, split_id

_NEW = f"""\
# Deviations that this team accepts. Written by `attncheck run --accept`; edit and comment freely.
format = {FORMAT}
"""
_TOLD_APART_BY_MESSAGE = (
    "refused",
    "export-failed",
    "exception",
    "crash",
    "load-crash",
    "wrong-dtype",
)
_GROWTH = 4
"""Unexplained errors may grow this much, as on another machine, before they count as new."""


def accept_into(path: Path, report: Report, reason: str) -> Report:
    """Update the file, and return the report as the updated baseline judges it."""
    if report.environment.get("interrupted") or report.missing_runtimes:
        return report
    old = load_baseline(path if path.exists() else None)
    text = read_text(path) if path.exists() else _NEW
    document: Any = tomlkit.parse(text)
    removed = _prune(document, old, report.results)
    failures = [r for r in report.results if r.failed and r.cause != "no-longer-compared"]
    added = list(_entries(failures, reason))
    for entry in added:
        document.setdefault("known", tomlkit.aot()).append(entry)
    _record_compared(document, old, report.results)
    crlf = b"\r\n" in path.read_bytes() if path.exists() else os.linesep != "\n"
    if (updated := tomlkit.dumps(document)) != text:
        write_atomically(path, updated.replace("\n", "\r\n") if crlf else updated)
    new = load_baseline(path)
    results = [new.apply(_as_it_ran(result)) for result in report.results]
    remark = f"{path}: {len(added)} entries added, {removed} trimmed or removed."
    remarks = [*report.environment.get("remarks", []), remark]
    return Report(report.environment | {"stale_entries": [], "remarks": remarks}, results)


def _as_it_ran(result: Result) -> Result:
    if result.cause != "no-longer-compared":
        return result
    status, _, diagnosis = str(result.detail).removeprefix("now ").partition(": ")
    idle: Any = status
    return replace(result, status=idle, cause=None, diagnosis=diagnosis, detail=None, rerun=None)


def _prune(document: Any, old: Baseline, results: list[Result]) -> int:
    stale = {entry: idle for entry, idle, _ in old.stale(results)}
    for index, entry in reversed(list(enumerate(old.team.known))):
        if len(idle := stale.get(entry, [])) == len(entry.cases):
            _remove(document, index)
        else:
            for case in idle:
                document["known"][index]["cases"].remove(case)
    return len(stale)


def _remove(document: Any, index: int) -> None:
    """The comments above the next entry are parsed as this one's last lines, and must stay."""
    tables = document["known"]
    body = tables[index].value.body if isinstance(tables, tomlkit.items.AoT) else []
    last_key = max((at for at, (key, _) in enumerate(body) if key), default=-1)
    kept = "".join(item.as_string() for _, item in body[last_key + 1 :]).lstrip("\n")
    del tables[index]
    if kept and index < len(tables):
        tables[index].trivia.indent = kept + tables[index].trivia.indent
    elif kept:
        document.add(tomlkit.ws(kept))


def _entries(failures: list[Result], reason: str) -> Iterator[Any]:
    """As few entries as cover exactly these failures."""
    places: dict[tuple[str, str], dict[tuple[str, ...], list[Result]]] = defaultdict(dict)
    for result in failures:
        kind = str(result.cause), _message(result)
        places[kind].setdefault(tuple(result.id.split("/")[1:]), []).append(result)
    for (cause, message), found in places.items():
        by_cases: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
        for place, results in found.items():
            by_cases[tuple(sorted(result.case for result in results))].append(place)
        for cases, members in by_cases.items():
            for box in _boxes(members):
                results = [result for place in product(*box) for result in found[place]]
                table = tomlkit.table()
                table.add("cause", cause).add("reason", reason)
                table["cause"].comment(" ".join(str(results[0].diagnosis).split()))
                table.update({"message": message} if message else {})
                if cause == "wrong-values":
                    worst = max(result.ratio or 0 for result in results)
                    table["max_ratio"] = float(f"{_GROWTH * worst:.2g}")
                table.update(zip(("routes", "runtimes", "dtypes"), box, strict=True))
                yield table.add("cases", _listed(cases))


def _boxes(places: list[tuple[str, ...]]) -> list[list[list[str]]]:
    """Lists of routes, runtimes and dtypes whose combinations are exactly these places."""
    boxes = [[[name] for name in place] for place in places]
    for axis in (1, 2, 0):
        merged: dict[str, list[list[str]]] = {}
        for box in boxes:
            first = merged.setdefault(repr(box[:axis] + box[axis + 1 :]), box)
            first[axis] = sorted({*first[axis], *box[axis]})
        boxes = list(merged.values())
    return boxes


def _message(result: Result) -> str:
    if result.cause not in _TOLD_APART_BY_MESSAGE:
        return ""
    line = (result.detail or "").partition("\n")[0]
    # The end of a runtime's message gives the reason; its start gives node names.
    return " ".join(gist(line.rpartition("Status Message: ")[2]).split()[-16:])


def _record_compared(document: Any, old: Baseline, results: list[Result]) -> None:
    ran: dict[str, dict[str, bool]] = defaultdict(dict)
    for result in results:
        what, where = split_id(result.id)
        ran[where][what] = result.compared
    for where, compared in ran.items():
        label, dtype = where.split("/")
        if label.partition("+")[0] not in runtimes():
            continue
        ids = map(split_id, every_id(label.partition("+")[0], (dtype,)))
        before = old.team.compared.get(where, Compared(()))
        states = {
            what: compared.get(what, before.holds(what)) for what, place in ids if place == where
        }
        record = _summary(states)
        if record.checks and record != before:
            table = document.setdefault("compared", tomlkit.table(True)).setdefault(where, {})
            table.update(checks=_listed(record.checks), without=_listed(record.without))
        elif before.checks and not record.checks:
            del document["compared"][where]


def _summary(states: dict[str, bool]) -> Compared:
    """Each route by a wildcard and its exceptions, or case by case if that is shorter."""
    checks: list[str] = []
    without: list[str] = []
    for pattern in dict.fromkeys(f"*/{what.partition('/')[2]}" for what in states):
        members = list(filter(matcher((pattern,)), states))
        missing = [what for what in members if not states[what]]
        if 2 * len(missing) < len(members):
            checks.append(pattern)
            without += missing
        else:
            checks += [what for what in members if states[what]]
    return Compared(tuple(checks), tuple(without))


def _listed(names: tuple[str, ...]) -> Any:
    listed = tomlkit.array()
    listed.extend(names)
    return listed.multiline(sum(len(name) + 4 for name in names) > 90)
