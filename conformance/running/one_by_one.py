"""The gate for a caller that asks for one check at a time, in any order, as pytest does."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..baseline.entries import Entry
from ..baseline.loading import load_baseline
from ..baseline.staleness import stale_entries
from ..plan.checks import Check
from ..plan.plans import make_plan
from ..plan.targets import Target, runtime_targets
from ..processes.pool import Resources
from ..reports.report import Report
from ..results import encoding
from ..results.demands import ByPlace, Names
from ..results.environment import Environment
from ..results.result import Result
from ..storage.documents import validated
from .gates import Gate
from .loop import Loop
from .whole_runs import environment_for, judged_by, other_engines, takes_part

Record = dict[str, Any]
"""A result as plain data that can cross processes. A process's first has its environment too."""


class OneByOne:
    def __init__(self, gate: Gate, resources: Resources, sees_all: bool) -> None:
        """`sees_all` is false in one of several processes, which is asked for only some checks."""
        self.gate, self._sees_all = gate, sees_all
        self.loop = Loop(load_baseline(gate.baseline), resources)
        self._plan = make_plan(gate.selection, runtime_targets(gate.selection.runtimes))
        self._targets = {target.name: target for target in self._plan.checks}
        self._waiting: dict[Target, dict[object, list[Check]]] = {}
        self._prepared: set[Target] = set()
        self._is_first_record = True
        self.environment = Environment()

    def checks(self) -> list[Check]:
        """Those that the caller may choose from. The runtimes are tried for that."""
        return [
            check
            for target, checks in self._plan.checks.items()
            if takes_part(self.loop, target, target.name in self._plan.required)
            for check in checks
        ]

    def expect(self, chosen: Sequence[Check], typed: Names) -> None:
        """The typed names are owed even if the choice leaves them out; the settings' are not."""
        self._waiting = {}
        for check in chosen:
            target = self._targets[check.place.runtime.name]
            self._waiting.setdefault(target, defaultdict(list))[check.session].append(check)
        runtimes = {
            name: replace(runtime, required=False) if self._is_excused(name, typed) else runtime
            for name, runtime in self.loop.runtimes.items()
        }
        # A name that only an unavailable runtime has checks for is owed too.
        by_place = ByPlace(chosen)
        everything = len(chosen) == len(self.checks())
        owed = [demand for demand in self._plan.owed if everything or by_place.has(demand)]
        environment = environment_for("pytest", self.gate.selection, self._plan)
        left_out = () if everything else ("what pytest deselected",)
        self.environment = replace(
            environment,
            runtimes=runtimes,
            owed=(*typed.one_by_one(), *owed),
            planned=len(chosen),
            not_tested=(*left_out, *other_engines(self.loop, self._plan), *environment.not_tested),
            strict=self.gate.strict,
            baseline=tuple(entry.as_document() for entry in self.loop.baseline.team.known),
        )

    def result(self, check: Check) -> Result:
        """The checks that share its session are run with it."""
        if check.check_id not in self.loop.results:
            target = self._targets[check.place.runtime.name]
            sessions = self._waiting[target]
            if self._sees_all and target not in self._prepared:
                self.loop.prepare(target, [members[0] for members in sessions.values()])
                self._prepared.add(target)
            self.loop.execute(target, sessions[check.session])
        as_ran = self.loop.results[check.check_id]
        return judged_by(self.loop.baseline, self.environment, as_ran, self.gate.rerun)

    def record(self, result: Result) -> Record:
        record: Record = {"result": encoding.encode_result(result) | {"maps": None}}
        if self._is_first_record:
            record["environment"] = encoding.encode_environment(self.environment)
            self._is_first_record = False
        return record

    def _is_excused(self, runtime: str, typed: Names) -> bool:
        return runtime not in typed.runtimes and self._targets[runtime] not in self._waiting


def report_from(records: Sequence[Record]) -> Report:
    """The records of every process as one report."""
    environment: Record = next((r["environment"] for r in records if "environment" in r), {})
    document = {"environment": environment, "results": [record["result"] for record in records]}
    context, results = encoding.decode(document, "pytest")
    entries = validated(tuple[Entry, ...], context.baseline, "pytest")
    stale = tuple(map(str, stale_entries(entries, results)))
    return Report(replace(context, stale_entries=stale), results)
