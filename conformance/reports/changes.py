"""What changed between two runs, as after an upgrade."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from enum import Enum

from ..results.environment import Shortfall
from ..results.outcome import Outcome, decide, shortfalls
from ..results.result import Result
from ..results.severity import growth
from .groups import Group, by_cause
from .overview import Overview, versions
from .report import Report
from .text import Line, ending, particulars
from .wording import counted


class Change(Enum):
    BROKE = "Broke"
    DIFFERS = "Fails differently"
    GREW = "Got worse"
    LOST = "No longer compared"
    FIXED = "Fixed"
    GAINED = "Newly compared"
    RAN_OTHERWISE = "Ran differently"
    ONLY_OLD = "Only in the old run"
    ONLY_NEW = "Only in the new run"


_FAILURES = (Change.BROKE, Change.DIFFERS, Change.GREW)
_WHAT_RAN = {"kernel": "kernel", "compute": "precision", "provider": "provider", "tf32": "TF32"}
Pair = tuple[Result | None, Result | None]
"""One check in the old run and in the new."""


class Comparison:
    def __init__(self, old: Report, new: Report) -> None:
        self.old, self.new = old, new
        self._is_one_file = len(old.files) == len(new.files) == 1
        found: dict[Change, list[Pair]] = defaultdict(list)
        for was, now in _pairs(old, new, self._is_one_file):
            if change := self._change(was, now):
                found[change].append((was, now))
            if _what_ran(was, now):
                found[Change.RAN_OTHERWISE].append((was, now))
        self.changes = {change: found[change] for change in Change if change in found}

    def verdict(self) -> Outcome:
        """The new run owes what it was asked for, and all that the old one compared."""
        short = shortfalls(self.new.context, self.new.results)
        if lost := self.changes.get(Change.LOST):
            short.append(Shortfall("not-compared", f"{len(lost)} checks are no longer compared"))
        worse = sum(len(self.changes.get(change, ())) for change in _FAILURES)
        return decide(short, f"{worse} checks got worse" if worse else None, "nothing got worse")

    def overview(self) -> Overview:
        groups = [group for change in self.changes for group in self._groups(change)]
        before, after = versions(self.old.context), versions(self.new.context)
        remarks = [f"Before: {line}" for line in before if line not in after]
        remarks += [f"Now: {line}" for line in after if line not in before]
        counts = (f"{len(pairs)} {change.value.lower()}" for change, pairs in self.changes.items())
        return Overview(
            verdict=self.verdict(),
            counts=", ".join(counts),
            not_tested=self.new.not_tested,
            remarks=remarks if groups else [*remarks, self._no_change()],
            versions=after,
            results=[result for group in groups for result in group.results],
            findings=groups,
        )

    def lines(self, verbose: bool) -> Iterator[Line]:
        overview = self.overview()
        for change, pairs in self.changes.items():
            is_bad = change in (*_FAILURES, Change.LOST)
            yield Line(f"{change.value}: {len(pairs)}", "fail" if is_bad else "heading")
            for group in (each for each in overview.findings if each.label == change.value):
                yield Line(f"    x{len(group.results)} {group.title}")
                texts = [f"in: {group.where}; e.g. {group.example.id}"]
                if verbose or change in _FAILURES:
                    texts = list(particulars(group, verbose))
                yield from (Line(f"        {text}") for text in texts)
        yield from ending(overview)

    def _no_change(self) -> str:
        return f"No change in {counted(len(self.new.results), 'check')}."

    def _groups(self, change: Change) -> list[Group]:
        """They hold the new results, or the old ones where those say more."""
        pairs = self.changes[change]
        if change not in (Change.RAN_OTHERWISE, Change.GREW):
            shown = (was if change is Change.FIXED else now or was for was, now in pairs)
            return by_cause(filter(None, shown), change.value)
        alike: dict[Hashable, Group] = {}
        for was, now in pairs:
            assert was
            assert now
            key = title = _what_ran(was, now)
            if change is Change.GREW:
                key, title = str(now.diagnosis), f"{now.diagnosis}; {growth(was, now)}"
            alike.setdefault(key, Group(change.value, title, [])).results.append(now)
        return list(alike.values())

    def _change(self, was: Result | None, now: Result | None) -> Change | None:
        if was and now:
            return _between(was, now)
        if now:
            return Change.BROKE if now.failed else Change.ONLY_NEW
        assert was
        if was.tags[:1] == ("structure",) and self._was_read_again(was):
            return Change.FIXED
        return Change.LOST if was.status == "pass" or was.deviates else Change.ONLY_OLD

    def _was_read_again(self, fault: Result) -> bool:
        """What is read from a graph has a result only while it is wrong. Its absence is a cure
        if the file was checked again, and nothing was left out that was tested before."""
        label = fault.check_id.place.route
        again = (
            r for r in self.new.results if self._is_one_file or r.check_id.place.route == label
        )
        gaps_before, gaps_now = (
            {gap for file in report.files for gap in file.not_tested}
            for report in (self.old, self.new)
        )
        return any(result.compared for result in again) and gaps_now <= gaps_before


def _pairs(old: Report, new: Report, is_one_file: bool) -> list[Pair]:
    """By id. A single model pairs with a single model, whatever their names."""
    counts = [Counter(result.check_id for result in report.results) for report in (old, new)]

    def key(result: Result) -> Hashable:
        if is_one_file and result.is_of_a_model:
            return result.case, result.runtime, result.dtype
        # Merged results of models in several folders may share an id.
        is_shared = any(count[result.check_id] > 1 for count in counts)
        return result.check_id, result.file if is_shared else None

    before, after = ({key(result): result for result in each.results} for each in (old, new))
    return [(before.get(check), after.get(check)) for check in before | after]


def _between(was: Result, now: Result) -> Change | None:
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


def _what_ran(was: Result | None, now: Result | None) -> str:
    """How the kernel or the precision changed, where both runs compared outputs and know it."""
    if not (was and now and was.compared and now.compared):
        return ""
    known = (fact for fact in _WHAT_RAN if fact in was.ran and fact in now.ran)
    changed = [fact for fact in known if was.ran[fact] != now.ran[fact]]
    return "; ".join(
        f"the {_WHAT_RAN[fact]} was {was.ran[fact]}, and is now {now.ran[fact]}" for fact in changed
    )
