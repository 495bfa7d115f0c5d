"""What a run changes in a team's baseline: new entries, stale ones, and what was compared."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from ...spec.cases import CASES
from ...spec.store import SPEC_MAJOR
from ..results.ids import CheckId, Place
from ..results.result import NOT_RUN, Result
from ..results.severity import Limits, limits_for, telling_words
from .editing import BaselineFile
from .entries import ALL, Compared, Entry, case_and_route, runtime_and_dtype
from .matching import Baseline
from .staleness import every_check, stale_entries

Box = list[list[str]]
"""Routes, runtimes and dtypes. It stands for every combination of them."""


class Accepted(NamedTuple):
    added: int
    trimmed: int


class _Kind(NamedTuple):
    """Failures share an entry only if all of this is equal, so that none widens it for another."""

    cause: str
    message: str
    limits: Limits
    is_of_a_model: bool


def accept(path: Path, old: Baseline, results: Sequence[Result], reason: str) -> Accepted:
    """Update the file that `old` came from. The results are as they ran, before any baseline."""
    file = BaselineFile(path)
    stale = {found.entry: found for found in stale_entries(old.team.known, results)}
    for index, entry in reversed(list(enumerate(old.team.known))):
        if entry in stale and stale[entry].wholly:
            file.remove(index)
        elif entry in stale:
            file.remove_cases(index, stale[entry].idle_cases)
    failures = [r for r in results if r.failed and r.cause != NOT_RUN and not old.entry_for(r)]
    added = list(_entries(failures, reason))
    for entry, comment in added:
        file.add(entry, comment)
    for key, record in _compared(old, [r for r in results if not r.is_of_a_model]).items():
        if record != old.team.compared.get(key, Compared((), spec=SPEC_MAJOR)):
            file.set_compared(key, record)
    file.save()
    return Accepted(len(added), len(stale))


def _entries(failures: list[Result], reason: str) -> Iterator[tuple[Entry, str]]:
    """As few entries as cover exactly these failures, each with its diagnosis."""
    kinds: dict[_Kind, dict[tuple[str, ...], list[Result]]] = defaultdict(lambda: defaultdict(list))
    for failure in failures:
        kind = _Kind(
            str(failure.cause), telling_words(failure), limits_for(failure), failure.is_of_a_model
        )
        kinds[kind][failure.check_id.place].append(failure)
    for kind, by_place in kinds.items():
        limits = asdict(kind.limits)
        by_cases: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
        for place, members in by_place.items():
            by_cases[tuple(sorted(member.case for member in members))].append(place)
        for cases, places in by_cases.items():
            for box in _boxes(places):
                routes, runtimes, dtypes = map(tuple, box)
                entry = Entry(
                    kind.cause, reason, cases, routes, runtimes, dtypes, kind.message, **limits
                )
                if kind.is_of_a_model:
                    entry = replace(entry, routes=ALL, models=tuple(map(glob.escape, routes)))
                yield entry, str(by_place[next(product(*box))][0].diagnosis)


def _boxes(places: list[tuple[str, ...]]) -> list[Box]:
    """Boxes that hold exactly these places. Those that differ along one axis alone are joined."""
    route, runtime, dtype = range(3)
    boxes = [[[str(name)] for name in place] for place in places]
    for axis in (runtime, dtype, route):
        joined: dict[str, Box] = {}
        for box in boxes:
            first = joined.setdefault(repr(box[:axis] + box[axis + 1 :]), box)
            first[axis] = sorted({*first[axis], *box[axis]})
        boxes = list(joined.values())
    return boxes


def _compared(old: Baseline, results: Sequence[Result]) -> dict[str, Compared]:
    """The new record for each runtime and dtype that ran. Checks that did not run keep theirs."""
    now = {result.check_id: result.compared for result in results}
    touched = {runtime_and_dtype(check_id.place) for check_id in now}
    states: dict[str, dict[Place, dict[CheckId, bool]]] = defaultdict(dict)
    for runtime in dict.fromkeys(result.runtime for result in results):
        for place, cases in every_check(runtime).items():
            if (key := runtime_and_dtype(place)) in touched:
                before = old.team.compared.get(key, Compared(()))
                ids = [CheckId(case, place) for case in cases if case in CASES]
                states[key][place] = {i: now[i] if i in now else before.holds(i) for i in ids}
    return {key: _shortest_record(by_place) for key, by_place in states.items()}


def _shortest_record(by_place: dict[Place, dict[CheckId, bool]]) -> Compared:
    """Each route by a wildcard and its exceptions, or case by case if that is shorter."""
    checks: list[str] = []
    without: list[str] = []
    for place, states in by_place.items():
        present = [case_and_route(check_id) for check_id, compared in states.items() if compared]
        absent = [case_and_route(check_id) for check_id, compared in states.items() if not compared]
        if len(absent) < len(present):
            checks.append(f"*/{place.route}")
            without += absent
        else:
            checks += present
    return Compared(tuple(checks), tuple(without), SPEC_MAJOR)
