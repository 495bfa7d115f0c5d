"""What a baseline holds, and which failures one entry accepts."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any

from ...exporters.registry import ROUTES
from ...reference.faults import FAULTS
from ...runners.registry import BUILT_IN, runtimes
from ...spec.artefacts import Artefact
from ...spec.cases import CASES
from ..results.ids import CheckId, Label, Place, matcher
from ..results.result import Result
from ..results.severity import Limits, gist

FORMAT = 1
ALL = ("*",)
Patterns = tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    """A kind of failure, and where it is accepted. The lists hold shell-style patterns."""

    cause: str
    reason: str
    cases: tuple[str, ...] = ALL
    routes: tuple[str, ...] = ALL
    runtimes: tuple[str, ...] = ALL
    dtypes: tuple[str, ...] = ALL
    message: str = ""
    """Text that the failure's detail must contain, numbers aside."""
    max_ratio: float | None = None
    max_error: float | None = None
    max_wrong: float | None = None
    max_not_finite: float | None = None
    ran: dict[str, str] = field(default_factory=dict, hash=False)
    """Facts that the result must record under `ran`, such as the kernel."""
    id: str = ""
    remedy: str = ""
    versions: str = ""
    """Where it was seen. It is for the reader: matching goes by the failure itself."""
    models: tuple[str, ...] = ()
    """In place of `routes`, for `attncheck model`. An entry is about files or cases, never both."""
    when: str = ""
    """For the summary: the inputs on which it shows, such as "with a bool mask"."""

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("reason must say why the deviation is accepted")
        for limit in (self.max_ratio, self.max_error, self.max_wrong, self.max_not_finite):
            if limit is not None and not 0 <= limit < float("inf"):
                raise ValueError(f"a limit must be a number from 0 up, not {limit}")

    @cached_property
    def limits(self) -> Limits:
        """Where the entry is silent, it accepts nothing that its cause does not imply."""
        wrong, not_finite = self.max_wrong, self.max_not_finite
        # A fault of the catalogue is named only if it predicts just where the NaN are.
        if not_finite is None and self.cause not in FAULTS and self.cause != "not-finite":
            not_finite = 0
        if wrong is None and self.max_ratio is None and self.cause == "wrong-dtype":
            wrong = 0
        return Limits(self.max_ratio, self.max_error, wrong, not_finite)

    def covers_place(self, place: Place) -> bool:
        return _covers_place(self.models or self.routes, self.runtimes, self.dtypes, place)

    @cached_property
    def case_matcher(self) -> Callable[[str], object]:
        return matcher(*self.cases)

    def covers_case(self, case: str) -> bool:
        return bool(self.case_matcher(case))

    def covers(self, check_id: CheckId) -> bool:
        return self.covers_case(check_id.case) and self.covers_place(check_id.place)

    def is_about(self, result: Result) -> bool:
        """Whether the result is this kind of failure in this place, of whatever size."""
        if bool(self.models) != result.is_of_a_model:
            return False
        if self.cause not in result.causes or not self.covers(result.check_id):
            return False
        said = not self.message or gist(self.message) in gist(result.detail or "")
        return said and self.ran.items() <= result.ran.items()

    def accepts(self, result: Result) -> bool:
        return self.is_about(result) and not self.limits.excess(result)

    @property
    def is_about_kernels(self) -> bool:
        """Its runtimes are then the names of the user's functions."""
        are_calls = all(r in ROUTES and ROUTES[r].gives is Artefact.CALL for r in self.routes)
        return are_calls and not any(Label(pattern).name in runtimes() for pattern in self.runtimes)

    def as_document(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def __str__(self) -> str:
        runtimes, subjects = ", ".join(self.runtimes), ", ".join(self.models or self.routes)
        return f"{self.id or self.cause} on {runtimes} {'in' if self.models else 'by'} {subjects}"


@cache
def _covers_place(routes: Patterns, labels: Patterns, dtypes: Patterns, place: Place) -> bool:
    """Many entries differ only in their cases."""
    fits = matcher(*routes)(place.route) and matcher(*dtypes)(place.dtype)
    return bool(fits) and any(names_runtime(pattern, place.runtime) for pattern in labels)


@cache
def names_runtime(pattern: str, label: Label) -> bool:
    """Whether a pattern stands for this runtime. A plug-in inherits nothing by a like name.

    `ort-*` is about the built-in runtimes that it fits, and `mine*` about `mine` and its variants.
    """
    if not matcher(pattern)(label):
        return False
    built_in = [runtime.name for runtime in BUILT_IN]
    stem = Label(pattern).name.rstrip("*")
    if pattern == "*" or label.name in (stem, *built_in):
        return True
    return stem not in runtimes() and not any(map(matcher(Label(pattern).name), built_in))


@dataclass(frozen=True)
class Compared:
    """The checks of one runtime and dtype that gave outputs, as patterns for `case/route`."""

    checks: tuple[str, ...]
    without: tuple[str, ...] = ()
    spec: int = 1
    """Its patterns say nothing of later cases, nor of generated ones."""

    def holds(self, check_id: CheckId) -> bool:
        if check_id.case not in CASES or CASES[check_id.case].since > self.spec:
            return False
        name = case_and_route(check_id)
        return bool(matcher(*self.checks)(name)) and name not in self.without


def case_and_route(check_id: CheckId) -> str:
    return f"{check_id.case}/{check_id.place.route}"


def runtime_and_dtype(place: Place) -> str:
    """The key of a `Compared` table."""
    return f"{place.runtime}/{place.dtype}"


@dataclass(frozen=True)
class TeamFile:
    format: int = FORMAT
    known: tuple[Entry, ...] = ()
    compared: dict[str, Compared] = field(default_factory=dict)
