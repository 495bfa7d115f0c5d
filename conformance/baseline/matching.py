"""Deviations that are already known: the list that ships with attncheck, and a team's own."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ...exporters.registry import ROUTES
from ...runners.registry import runtimes
from ...spec.dtypes import PRECISIONS
from ..errors import UsageError, unknown
from ..plan.checks import Check, Selection, labels, matcher, plan
from ..results.report import Result
from ..storage.documents import read, require_format, validated

FORMAT = 1
SHIPPED = Path(__file__).with_name("known.toml")
_ALL = ("*",)
_VAGUE = ("crash", "wrong-values", "not-finite")


@dataclass(frozen=True)
class Entry:
    """A kind of failure, and where it is accepted. The lists hold shell-style patterns."""

    cause: str
    reason: str
    cases: tuple[str, ...] = _ALL
    routes: tuple[str, ...] = _ALL
    runtimes: tuple[str, ...] = _ALL
    dtypes: tuple[str, ...] = _ALL
    message: str = ""
    """Text that the failure's detail must contain, numbers aside."""
    max_ratio: float | None = None
    ran: dict[str, str] = field(default_factory=dict, hash=False)
    """Facts that the result must record under `ran`, such as the kernel."""
    id: str = ""
    remedy: str = ""
    versions: str = ""
    """Where it was seen. It is for the reader: matching goes by the failure itself."""

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("reason must say why the deviation is accepted")

    def has_graph(self, route: str, runtime: str, dtype: str) -> bool:
        wanted = ((self.routes, route), (self.runtimes, runtime), (self.dtypes, dtype))
        return all(matcher(patterns)(name) for patterns, name in wanted)

    def covers(self, check_id: str) -> bool:
        case, *rest = check_id.split("/")
        return bool(matcher(self.cases)(case)) and self.has_graph(*rest)

    def accepts(self, result: Result) -> bool:
        if self.cause != result.cause and self.cause not in result.also_fits:
            return False
        if self.max_ratio is not None and (result.ratio or 0) > self.max_ratio:
            return False
        if not self.ran.items() <= result.ran.items():
            return False
        said = not self.message or gist(self.message) in gist(result.detail or "")
        return said and self.covers(result.id)

    def __str__(self) -> str:
        return f"{self.id or self.cause} on {', '.join(self.runtimes)} by {', '.join(self.routes)}"


@dataclass(frozen=True)
class Compared:
    """The checks of one runtime and dtype that gave outputs, as patterns for `case/route`."""

    checks: tuple[str, ...]
    without: tuple[str, ...] = ()

    def holds(self, what: str) -> bool:
        return bool(matcher(self.checks)(what)) and what not in self.without


@dataclass(frozen=True)
class TeamFile:
    format: int = FORMAT
    known: tuple[Entry, ...] = ()
    compared: dict[str, Compared] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Baseline:
    shipped: tuple[Entry, ...] = ()
    team: TeamFile = field(default_factory=TeamFile)

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        return (*self.team.known, *self.shipped)

    def suspects(self, check: Check) -> tuple[tuple[str, tuple[str, ...]], ...]:
        entries = _entries_for(self, check.route, check.runtime, check.dtype)
        return tuple((entry.cause, entry.cases) for entry in entries)

    def for_any_case(self) -> "Baseline":
        """For inputs that no case has, where the kind of failure must suffice."""

        def widened(entry: Entry) -> Entry:
            vague = entry.cause in _VAGUE and not (entry.message or entry.max_ratio or entry.ran)
            return entry if vague else replace(entry, cases=_ALL)

        return Baseline(tuple(map(widened, self.entries)))

    def expects(self, runtime: str) -> bool:
        return any(re.split("[+/]", key)[0] == runtime for key in self.team.compared)

    def apply(self, result: Result) -> Result:
        if result.failed:
            for entry in _entries_for(self, *result.id.split("/")[1:]):
                if entry.accepts(result):
                    return _known(result, entry)
        elif self.team.compared and not result.compared and self._was_compared(result.id):
            diagnosis = "a check that the baseline records as compared no longer is"
            detail = f"now {result.status}: {result.diagnosis}"
            return replace(
                result,
                status="fail",
                cause="no-longer-compared",
                diagnosis=diagnosis,
                detail=detail,
            )
        return result

    def _was_compared(self, check_id: str) -> bool:
        what, where = split_id(check_id)
        record = self.team.compared.get(where)
        return bool(record and record.holds(what))

    def stale(self, results: list[Result]) -> Iterator[tuple[Entry, list[str], str]]:
        """The team's entries with the cases that they no longer need, and a line to say so.

        A case is judged only if every check that the entry covers for it was run.
        """
        ran = {r.id: r for r in results if r.status not in ("unavailable", "unsupported")}
        for entry in self.team.known:
            scope = [
                check_id
                for runtime in runtimes().values()
                if any(map(matcher(entry.runtimes), labels(runtime)))
                for check_id in every_id(runtime.name, entry.dtypes)
                if entry.covers(check_id)
            ]
            needed = {i.partition("/")[0] for i in scope if i not in ran or entry.accepts(ran[i])}
            idle = [case for case in entry.cases if not any(map(matcher((case,)), needed))]
            if idle:
                what = "it" if len(idle) == len(entry.cases) else ", ".join(idle)
                why = f"{what} no longer fails in that way" if scope else "it matches no check"
                yield entry, idle, f"{entry}: {why}"

    def unseen(self, results: list[Result]) -> list[str]:
        """The ids of shipped entries whose checks, in a run of everything, all passed."""
        used = {
            r.diagnosis.partition(":")[0] for r in results if r.status == "known" and r.diagnosis
        }
        by_graph: dict[str, list[Result]] = defaultdict(list)
        for result in results:
            by_graph[result.id.partition("/")[2]].append(result)
        statuses: dict[str, set[str]] = defaultdict(set)
        for graph, members in by_graph.items():
            for entry in _entries_for(self, *graph.split("/")):
                if entry.id and entry.id not in used:
                    covers = matcher(entry.cases)
                    statuses[entry.id] |= {
                        r.status for r in members if r.compared and covers(r.case)
                    }
        return [name for name, seen in statuses.items() if seen == {"pass"}]


@cache
def _entries_for(baseline: Baseline, route: str, runtime: str, dtype: str) -> list[Entry]:
    return [entry for entry in baseline.entries if entry.has_graph(route, runtime, dtype)]


@cache
def every_id(name: str, dtypes: tuple[str, ...]) -> list[str]:
    """The checks that a default run can compare, and those of tf32 if it is named."""
    runtime = runtimes()[name]
    chosen = [d for d in runtime.dtypes if d in dtypes or (d != "tf32" and matcher(dtypes)(d))]
    return [check.id for check in plan(Selection(dtypes=chosen), runtime)] if chosen else []


def _known(result: Result, entry: Entry) -> Result:
    # Only the shipped reasons are diagnoses; a team's may be no more than a ticket number.
    diagnosis = (
        f"{entry.id}: {entry.reason}" if entry.id else f"{result.diagnosis} ({entry.reason})"
    )
    others = tuple(
        name for name in (result.cause, *result.also_fits) if name and name != entry.cause
    )
    remedy = entry.remedy or result.remedy
    return replace(
        result,
        status="known",
        cause=entry.cause,
        also_fits=others,
        diagnosis=diagnosis,
        remedy=remedy,
    )


def split_id(check_id: str) -> tuple[str, str]:
    """`case/route` and `runtime/dtype`."""
    case, route, where = check_id.split("/", 2)
    return f"{case}/{route}", where


def gist(message: str) -> str:
    """A message without the numbers that vary from case to case. Those in type names stay."""
    return re.sub(r"(?<!float)(?<!\d)\d+", "N", " ".join(message.split()))


@cache
def _shipped() -> tuple[Entry, ...]:
    # Not validated here, which would slow every run; a test does it.
    tables: list[dict[str, Any]] = read(SHIPPED)["known"]
    about: dict[str, dict[str, Any]] = {}
    for table in tables:
        table |= {key: tuple(value) for key, value in table.items() if isinstance(value, list)}
        if "reason" in table:
            about[table["id"]] = {key: table[key] for key in ("reason", "remedy", "versions")}
    return tuple(Entry(**table | about[table["id"]]) for table in tables)


def load_team_file(path: Path) -> TeamFile:
    document = read(path)
    require_format(path, document, FORMAT)
    keys = [item.name for kind in (TeamFile, Entry, Compared) for item in fields(kind)]
    team = validated(TeamFile, document, str(path), keys)
    names = {
        "route": ROUTES,
        "runtime": [label for runtime in runtimes().values() for label in labels(runtime)],
        "dtype": PRECISIONS,
    }
    for number, entry in enumerate(team.known, 1):
        for kind, known in names.items():
            for pattern in getattr(entry, f"{kind}s"):
                if not any(map(matcher((pattern,)), known)):
                    raise UsageError(f"{path}: known #{number}: {unknown(kind, pattern, known)}")
    return team


def load_baseline(team: Path | None = None) -> Baseline:
    return Baseline(_shipped(), load_team_file(team) if team else TeamFile())
