"""Which checks there are: each case, by each route that can express it, on each runtime."""

import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import translate
from functools import cache
from typing import Any, NamedTuple

from ...exporters.registry import ROUTE_NAMES, ROUTES
from ...exporters.route import Route, Signature
from ...runners.base import Runtime
from ...runners.registry import runtimes
from ...spec.artefacts import Artefact
from ...spec.case import Case
from ...spec.cases import CASES
from ...spec.dtypes import DEFAULT_DTYPES, PRECISIONS
from ..errors import UsageError, require_known, unknown
from ..results.report import Result, Status

ANY_RUNTIME = "any"


class Check(NamedTuple):
    """Routes and runtimes go by their labels here: the name, then `+variant` if there is one."""

    case: str
    route: str
    runtime: str
    dtype: str
    signature: Signature

    @property
    def id(self) -> str:
        return f"{self.case}/{self.route}/{self.runtime}/{self.dtype}"

    def result(self, status: Status, **fields: Any) -> Result:
        case = CASES[self.case]
        route, runtime = self.route.partition("+")[0], self.runtime.partition("+")[0]
        fields.setdefault("clause", case.clause)
        return Result(self.id, self.case, case.tags, route, runtime, self.dtype, status, **fields)


@dataclass(frozen=True)
class Selection:
    """Empty sequences select the defaults: every runtime and route, and three dtypes."""

    pattern: str | None = None
    runtimes: Sequence[str] = ()
    routes: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    long: bool = False
    grad: bool = True
    shard: tuple[int, int] = (1, 1)

    def __post_init__(self) -> None:
        require_known("runtime", self.runtimes, runtimes() if self.runtimes else ())
        require_known("route", self.routes, dict.fromkeys((*ROUTE_NAMES, *ROUTES)))
        require_known("dtype", self.dtypes, PRECISIONS)

    def candidates(self) -> list[Runtime]:
        return [runtimes()[name] for name in dict.fromkeys(self.runtimes or runtimes())]


def stand_in(name: str, takes: Artefact) -> Runtime:
    """Something to plan for that is opened in another way, or not at all."""
    return replace(runtimes()["onnx-reference"], name=name, takes=takes)


def labels(runtime: Runtime) -> list[str]:
    return [f"{runtime.name}+{v}" if v else runtime.name for v in runtime.variants]


def plan(selection: Selection, runtime: Runtime) -> list[Check]:
    """The selected checks of one runtime, with those that share a session side by side."""
    dtypes = tuple(dict.fromkeys(selection.dtypes or DEFAULT_DTYPES))
    pattern, (shard, shards) = selection.pattern, selection.shard
    named = pattern.partition("/")[0] if pattern and "/" in pattern else None
    cases = (
        [CASES[named]] if named in CASES else [c for c in CASES.values() if _wanted(c, selection)]
    )
    matches = matcher((f"*{pattern}*",))
    checks: list[Check] = []
    for route in ROUTES.values():
        if not _suits(route, runtime, selection.routes):
            continue
        graphs: dict[tuple[Signature, str], list[Case]] = {}
        for case in cases:
            for key in zip(route.signatures(case, dtypes), dtypes, strict=False):
                graphs.setdefault(key, []).append(case)
        for (signature, dtype), members in graphs.items():
            # Whole graphs go to a shard, by a rule that no other selection or machine changes.
            if shards > 1 and zlib.crc32(repr(signature).encode()) % shards != shard - 1:
                continue
            for label in labels(runtime):
                checks += [
                    Check(case.name, route.label, label, dtype, signature) for case in members
                ]
    if pattern:
        return [c for c in checks if pattern in CASES[c.case].tags or matches(c.id)]
    return checks


def find(check_id: str) -> Check:
    """The check with exactly this id."""
    parts = check_id.split("/")
    if len(parts) != 4:
        raise UsageError(f"{check_id!r} is not a check id, which is case/route/runtime/dtype")
    case, route, label, dtype = parts
    if case not in CASES:
        raise UsageError(unknown("case", case, CASES))
    selection = Selection(check_id, [label.partition("+")[0]], [route], [dtype])
    for check in plan(selection, selection.candidates()[0]):
        if check.id == check_id:
            return check
    raise UsageError(f"there is no check {check_id}: that route and runtime do not take this case")


def parse_shard(text: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", (text or "1/1").strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, such as 1/4, not {text!r}")
    return int(found[1]), int(found[2])


@cache
def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Whether a name fits any of these shell-style patterns."""
    return re.compile("|".join(map(translate, patterns)) or "$^").match


def _wanted(case: Case, selection: Selection) -> bool:
    return (selection.long or "long" not in case.tags) and (selection.grad or not case.form.grad)


def _suits(route: Route, runtime: Runtime, chosen: Sequence[str]) -> bool:
    if chosen and route.name not in chosen and route.label not in chosen:
        return False
    meant = runtime.name == ANY_RUNTIME or bool(matcher((route.runtimes,))(runtime.name))
    return meant and route.gives is runtime.takes
