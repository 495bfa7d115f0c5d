"""What changed between two runs, as after an upgrade."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum

from ..results.environment import Shortfall
from ..results.outcome import Outcome, decide, shortfalls
from ..results.report import Report
from ..results.result import Result
from ..results.severity import growth
from .summary import Group, verdict_lines, versions


class Change(Enum):
    BROKE = "Broke"
    DIFFERS = "Fails differently"
    GREW = "Got worse"
    LOST = "No longer compared"
    FIXED = "Fixed"
    GAINED = "Newly compared"
    ONLY_OLD = "Only in the old run"
    ONLY_NEW = "Only in the new run"


_FAILURES = (Change.BROKE, Change.DIFFERS, Change.GREW)


class Comparison:
    def __init__(self, old: Report, new: Report) -> None:
        self.old, self.new = old, new
        self.before, after = _by_id(old), _by_id(new)
        found: dict[Change, list[Result]] = defaultdict(list)
        for check_id in self.before | after:
            was, now = self.before.get(check_id), after.get(check_id)
            if change := _change(was, now):
                shown = was if change is Change.FIXED else now or was
                assert shown
                found[change].append(shown)
        self.changes = {change: found[change] for change in Change if change in found}
        """For each kind, the results that show it: the old ones where a fault was fixed."""

    def verdict(self) -> Outcome:
        """The new run owes what it was asked for, and all that the old one compared."""
        short = shortfalls(self.new.context, self.new.results)
        if lost := self.changes.get(Change.LOST):
            short.append(Shortfall("not-compared", f"{len(lost)} checks are no longer compared"))
        worse = sum(len(self.changes.get(change, ())) for change in _FAILURES)
        return decide(short, f"{worse} checks got worse" if worse else None, "nothing got worse")

    def lines(self) -> Iterator[str]:
        yield from (f"- {line}" for line in versions(self.old) if line not in versions(self.new))
        yield from (f"+ {line}" for line in versions(self.new) if line not in versions(self.old))
        for change, results in self.changes.items():
            yield f"{change.value}: {len(results)}"
            groups = defaultdict(list)
            for result in results:
                groups[result.diagnosis or result.status].append(result)
            for diagnosis, members in groups.items():
                example = members[0]
                yield f"    x{len(members)} {diagnosis}"
                yield f"        on: {Group(members).where}; e.g. {example.id}"
                if change is Change.GREW:
                    yield f"        {growth(self.before[example.check_id], example)}"
        if not self.changes:
            yield f"No change in {len(self.new.results)} checks."
        yield from verdict_lines(self.verdict(), self.new.not_tested)


def _by_id(report: Report) -> dict[object, Result]:
    """Merged results of several models may share an id. A failure then stands for them."""
    ordered = sorted(report.results, key=lambda result: result.deviates)
    return {result.check_id: result for result in ordered}


def _change(was: Result | None, now: Result | None) -> Change | None:
    if now is None:
        assert was
        return Change.LOST if was.compared or was.status == "pass" else Change.ONLY_OLD
    if was is None:
        return Change.BROKE if now.failed else Change.ONLY_NEW
    if now.deviates and not was.deviates:
        return Change.BROKE
    if now.status == "pass":
        if was.deviates:
            return Change.FIXED
        return None if was.status == "pass" else Change.GAINED
    if was.status == "pass" or (was.compared and not now.compared):
        return Change.LOST
    if not now.deviates:
        return None
    if not set(was.causes) & set(now.causes):
        return Change.DIFFERS
    return Change.GREW if growth(was, now) else None
