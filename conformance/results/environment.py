"""The circumstances of a run: what was asked for, with what, and how far it got."""

import platform
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from .demands import Demand


@dataclass(frozen=True)
class RuntimeInfo:
    about: dict[str, str]
    """What it says of itself: its `version` and `device`."""
    required: bool = False
    unavailable: str | None = None
    """Why it cannot run here."""
    install: str | None = None
    skipped: str | None = None
    """Why it was left out though it can run."""

    @property
    def started(self) -> bool:
        return self.unavailable is None and self.skipped is None

    @property
    def version_and_device(self) -> str:
        return f"{self.about.get('version')} on {self.about.get('device')}"


@dataclass(frozen=True)
class Shortfall:
    """Something that was owed and is not among the comparisons."""

    kind: Literal["interrupted", "unavailable", "not-compared"]
    reason: str


@dataclass(frozen=True)
class CheckedFile:
    """One model, with the verdict that it would get alone."""

    path: str
    status: int
    reason: str
    remarks: tuple[str, ...] = ()
    not_tested: tuple[str, ...] = ()


@dataclass(frozen=True)
class Environment:
    command: str = ""
    attncheck: str | None = None
    python: str | None = None
    platform: str | None = None
    spec: str | None = None
    libraries: dict[str, str] = field(default_factory=dict)
    runtimes: dict[str, RuntimeInfo] = field(default_factory=dict)
    selection: dict[str, Any] | None = None
    """As it was given. Shards belong together if theirs are equal."""
    shard: tuple[int, int] = (1, 1)
    owed: tuple[Demand, ...] = ()
    """Of the whole run, in a shard too."""
    planned: int | None = None
    """How many results there must be."""
    unmet: tuple[Shortfall, ...] = ()
    """In merged results, where each job fell short. No other job makes up for it."""
    not_tested: tuple[str, ...] = ()
    """What had no check at all, and why."""
    is_partial: bool = False
    """Whether only some of a route's cases were taken, so that it cannot be said to conform."""
    baseline: tuple[dict[str, Any], ...] = ()
    """The team's entries, as their file has them."""
    stale_entries: tuple[str, ...] = ()
    strict: bool = False
    build_only: bool = False
    interrupted: bool = False
    remarks: tuple[str, ...] = ()
    seed: int | None = None
    model: dict[str, Any] | None = None
    files: tuple[CheckedFile, ...] = ()
    """In merged results, each model. `model` is then empty."""
    merged: dict[str, dict[str, Any]] | None = None
    """The environment of each file that was merged."""

    def with_remarks(self, *lines: str) -> "Environment":
        return replace(self, remarks=(*self.remarks, *lines))


def this_machine(command: str) -> Environment:
    from importlib.metadata import version

    return Environment(
        command,
        attncheck=version("attncheck"),
        python=platform.python_version(),
        platform=f"{platform.system()} {platform.machine()}",
    )
