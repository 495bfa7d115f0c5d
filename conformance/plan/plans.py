"""The checks of a whole run, and what it owes."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from ...exporters.route import Signature
from ..errors import UsageError
from ..results.demands import ByPlace, Demand, Names
from ..storage.settings import Settings
from .checks import Check, checks_for
from .engines import on_few_engines
from .selection import Selection
from .targets import Target, runtime_targets

_HINT = "-k takes a tag, or part of an id, which is case/route/runtime/dtype"


@dataclass(frozen=True)
class Plan:
    checks: dict[Target, list[Check]]
    """Those of this shard. A target that has none is left out."""
    owed: tuple[Demand, ...]
    required: tuple[str, ...]
    """The targets that were named."""
    on_few_engines: tuple[str, ...]
    """The targets that get only some of their checks."""


class Restriction(NamedTuple):
    """What narrows a selection though the user did not ask for it, as an exported folder does."""

    keeps: Callable[[Check], bool]
    complaint: str


def make_plan(
    selection: Selection, targets: Sequence[Target], only: Restriction | None = None
) -> Plan:
    """A name that selects no check is refused."""
    required = selection.runtimes or tuple(t.name for t in targets if t.is_users_code)
    names = replace(selection.names, runtimes=required)
    whole = {target: checks_for(selection, target) for target in targets}
    by_place = _require_checks(names, whole, "the selection matches no check", f"; {_HINT}")
    if only:
        whole = {target: list(filter(only.keeps, checks)) for target, checks in whole.items()}
        by_place = _require_checks(names, whole, only.complaint, "")
    takes_all = selection.all_engines or selection.patterns
    narrowed = [target for target in targets if target.builds_engines and not takes_all]
    if narrowed:
        whole |= {target: on_few_engines(whole[target]) for target in narrowed}
        by_place = ByPlace(check for listed in whole.values() for check in listed)
    mine = {target: _in_shard(checks, *selection.shard) for target, checks in whole.items()}
    with_checks = {target: checks for target, checks in mine.items() if checks}
    return Plan(
        with_checks, names.demands(by_place), required, tuple(target.name for target in narrowed)
    )


def _require_checks(
    names: Names, checks: dict[Target, list[Check]], complaint: str, hint: str
) -> ByPlace[Check]:
    by_place = ByPlace(check for listed in checks.values() for check in listed)
    for demand in (Demand(), *names.one_by_one()):
        if not by_place.has(demand):
            raise UsageError(f"{complaint} {demand}".strip() + hint)
    return by_place


def _in_shard(checks: list[Check], index: int, count: int) -> list[Check]:
    """Whole graphs go to a shard, by a rule that no other selection or machine changes."""
    if count == 1:
        return checks

    @cache
    def shard_of(signature: Signature) -> int:
        return zlib.crc32(repr(signature).encode()) % count + 1

    return [check for check in checks if shard_of(check.signature) == index]


def with_settings(typed: Selection, settings: Settings, target: Target | None = None) -> Selection:
    """The settings fill in what was not typed, less the names that the typed options leave out.

    So a command that reruns one check does not owe the rest of a team's runtimes and dtypes.
    With a `target`, the settings' runtimes play no part.
    """
    filled = replace(
        typed,
        runtimes=() if target else typed.runtimes or settings.runtimes,
        routes=typed.routes or settings.routes,
        dtypes=typed.dtypes or settings.dtypes,
    )
    if filled == typed or not (target or typed.names.one_by_one()):
        return filled
    targets = [target] if target else runtime_targets(filled.runtimes)
    by_place = ByPlace(check for each in targets for check in checks_for(filled, each))
    if not by_place.has(Demand()):
        return filled
    return replace(
        filled,
        runtimes=typed.runtimes or tuple(n for n in filled.runtimes if by_place.has(Demand(n))),
        routes=typed.routes or tuple(n for n in filled.routes if by_place.has(Demand(route=n))),
        dtypes=typed.dtypes or tuple(n for n in filled.dtypes if by_place.has(Demand(dtype=n))),
    )
