"""Reading the shipped baseline and a team's."""

from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from ...exporters.registry import ROUTES
from ...spec.dtypes import PRECISIONS
from ..errors import UsageError, unknown
from ..plan.targets import runtime_targets
from ..results.ids import matcher
from ..results.result import EMULATION, GRAPH
from ..storage.documents import Document, read_toml, require_format, validated
from .entries import FORMAT, Compared, Entry, TeamFile
from .matching import Baseline

SHIPPED = Path(__file__).with_name("known.toml")
_SHARED_BY_ID = ("reason", "when", "remedy", "versions")


def load_baseline(team: Path | None = None) -> Baseline:
    return Baseline(_shipped(), team_file(team, read_toml(team)) if team else TeamFile())


@cache
def _shipped() -> tuple[Entry, ...]:
    # Not validated here, which would slow every run; a test does it.
    entries, about = [], dict[str, dict[str, Any]]()
    for table in read_toml(SHIPPED)["known"]:
        if "reason" in table:
            about[table["id"]] = {key: table[key] for key in _SHARED_BY_ID}
        lists = {key: tuple(value) for key, value in table.items() if isinstance(value, list)}
        entries.append(Entry(**about[table["id"]] | table | lists))
    return tuple(entries)


def team_file(path: Path, document: Document) -> TeamFile:
    require_format(path, document, FORMAT)
    keys = [item.name for kind in (TeamFile, Entry, Compared) for item in fields(kind)]
    team = validated(TeamFile, document, str(path), keys)
    labels = [label for target in runtime_targets(()) for label in target.labels]
    for number, entry in enumerate(team.known, 1):
        runtimes = [*labels, GRAPH, EMULATION] if entry.models else labels
        for kind, patterns, names in (
            ("route", entry.routes, ROUTES),
            ("runtime", () if entry.is_about_kernels else entry.runtimes, runtimes),
            ("dtype", entry.dtypes, PRECISIONS),
        ):
            for pattern in patterns:
                if not any(map(matcher(pattern), names)):
                    raise UsageError(f"{path}: known #{number}: {unknown(kind, pattern, names)}")
    return team
