"""What a run found, and the exit status that follows from it."""

import json
import platform
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

FORMAT = 1
Status = Literal["pass", "fail", "known", "unsupported", "error", "unavailable"]
STATUSES: tuple[Status, ...] = ("pass", "fail", "error", "known", "unsupported", "unavailable")
Progress = Callable[[str, int, int], None]
"""Called with the stage, how much of it is done, and its size."""


def no_progress(stage: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Result:
    id: str
    case: str
    tags: tuple[str, ...]
    """The first is the family, which is the row in summary tables."""
    route: str
    runtime: str
    dtype: str
    status: Status
    ratio: float | None = None
    """The worst error over its bound; None if no finite values were compared."""
    diagnosis: str | None = None
    """What went wrong, in a sentence. Results that share it are shown together."""
    cause: str | None = None
    """A short, stable name for the kind of failure. Baselines match on it."""
    remedy: str | None = None
    clause: str | None = None
    detail: str | None = None
    """What is particular to this check: the worst element, or the runtime's own message."""
    note: str | None = None
    """Behaviour worth knowing that does not decide the status."""
    compared: bool = False
    """Whether the runtime produced outputs that were judged."""
    also_fits: tuple[str, ...] = ()
    """Other causes that explain these outputs equally well."""
    ran: dict[str, str] = field(default_factory=dict)
    """What really ran: provider, kernel, compute precision, TF32."""
    rerun: str | None = None
    """A shell command that repeats the check."""
    maps: dict[str, Any] | None = None
    """Heat map data around the worst element."""

    @property
    def failed(self) -> bool:
        return self.status in ("fail", "error")


@dataclass
class Report:
    environment: dict[str, Any]
    """Holds `runtimes`: for each, its `version` and `device`, or why it is `unavailable`."""
    results: list[Result]

    def counts(self) -> Counter[Status]:
        return Counter(result.status for result in self.results)

    @property
    def missing_runtimes(self) -> list[str]:
        """The runtimes that were asked for by name and could not run."""
        runtimes = self.environment.get("runtimes", {})
        return [
            n for n, facts in runtimes.items() if facts.get("required") and "unavailable" in facts
        ]

    def verdict(self) -> tuple[int, str]:
        """The exit status, and the reason for it."""
        counts, strict = self.counts(), self.environment.get("strict")
        if self.environment.get("interrupted"):
            return 130, "interrupted; these are the results so far"
        if self.missing_runtimes:
            return 3, f"{', '.join(self.missing_runtimes)} cannot run here"
        if failures := counts["fail"] + counts["error"]:
            return 1, f"{failures} of {len(self.results)} checks failed"
        if strict and counts["known"]:
            return 1, f"--strict does not accept the {counts['known']} known deviations"
        if strict and (stale := self.environment.get("stale_entries")):
            return 1, f"--strict does not accept {len(stale)} stale baseline entries"
        compared = {result.runtime for result in self.results if result.compared}
        if not compared:
            if self.environment.get("build_only"):
                return 3, "engines were built, but none was executed"
            return 1, "nothing was compared"
        # A shard may hold none of a runtime's checks; the merged report answers for it.
        if self.environment.get("shard", [1, 1])[1] == 1:
            for name, facts in self.environment.get("runtimes", {}).items():
                if facts.get("required") and name not in compared:
                    return 1, f"nothing was compared on {name}"
        return 0, "no new failure" if counts["known"] else "no failure"

    @property
    def exit_status(self) -> int:
        return self.verdict()[0]

    def to_json(self) -> str:
        """One result to a line, so that the file can be searched and compared as text."""
        encode = json.JSONEncoder(allow_nan=False).encode
        lines = ",\n".join(encode(vars(result)) for result in self.results)
        head = f'"format": {FORMAT}, "environment": {encode(self.environment)}'
        return f'{{{head}, "results": [\n{lines}\n]}}\n'


def base_environment(command: str) -> dict[str, Any]:
    from importlib.metadata import version

    return {
        "command": command,
        "attncheck": version("attncheck"),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "runtimes": {},
    }
