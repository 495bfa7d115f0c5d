"""What changed between two runs, as after an upgrade."""

from collections import defaultdict
from collections.abc import Iterator

from ..results.report import Report, Result
from .summary import Group, versions

WORSE = ("Broke", "Fails differently", "No longer compared")
_HEADINGS = (*WORSE, "Fixed", "Newly compared", "Only in the old run", "Only in the new run")


def changes(old: Report, new: Report) -> dict[str, list[Result]]:
    """For each kind of change, the results that show it: the old one where a fault was fixed."""
    before = {result.id: result for result in old.results}
    found: dict[str, list[Result]] = {heading: [] for heading in _HEADINGS}
    for now in new.results:
        was = before.pop(now.id, None)
        if heading := _change(was, now):
            found[heading].append(was if was and heading == "Fixed" else now)
    found["Only in the old run"] = list(before.values())
    return {heading: results for heading, results in found.items() if results}


def _deviates(result: Result) -> bool:
    return result.failed or result.status == "known"


def _change(was: Result | None, now: Result) -> str | None:
    if not was:
        return "Only in the new run"
    if _deviates(now):
        if not _deviates(was):
            return "Broke"
        same = {was.cause, *was.also_fits} & {now.cause, *now.also_fits}
        return None if same else "Fails differently"
    if now.status == "pass":
        return "Fixed" if _deviates(was) else None if was.compared else "Newly compared"
    return "No longer compared" if was.compared else None


def describe(old: Report, new: Report) -> Iterator[str]:
    yield from (f"- {line}" for line in versions(old) if line not in versions(new))
    yield from (f"+ {line}" for line in versions(new) if line not in versions(old))
    for heading, results in (found := changes(old, new)).items():
        yield f"{heading}: {len(results)}"
        groups = defaultdict(list)
        for result in results:
            groups[result.diagnosis or result.status].append(result)
        for diagnosis, members in groups.items():
            yield f"    x{len(members)} {diagnosis}"
            yield f"        on: {Group(members).where}; e.g. {members[0].id}"
    if not found:
        yield f"No change in {len(new.results)} checks."
