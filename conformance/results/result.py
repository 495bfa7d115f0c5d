"""What one check found."""

from dataclasses import dataclass, field
from typing import Any, Literal

from .ids import CheckId

Status = Literal["pass", "fail", "known", "unsupported", "error", "unavailable"]
STATUSES: tuple[Status, ...] = ("pass", "fail", "error", "known", "unsupported", "unavailable")
NO_EXPORTER = "no-exporter"
"""The cause of a check that is `unavailable` for want of its route, and not of its runtime."""
NOT_RUN = "not-run"
"""The cause of the checks that were left when a runtime was given up. No baseline accepts it."""
NO_LONGER_COMPARED = "no-longer-compared"
GRAPH, EMULATION = "graph", "half-emulated"
"""In a model's ids they stand in place of a runtime, for what is found without one."""


@dataclass(frozen=True)
class Damage:
    """How wrong the outputs are, in terms that tell one failure from a worse one."""

    error: float
    """The largest error among the finite elements that are past their bound."""
    wrong: float
    """The share of the elements that are past their bound, or not finite."""
    not_finite: float
    """The share that are NaN or infinite."""


@dataclass(frozen=True)
class Result:
    check_id: CheckId
    tags: tuple[str, ...]
    """The first is the family, which is the row in summary tables."""
    route: str
    """The route's name, or `model`, whose ids have the file's name in its place."""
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
    damage: Damage | None = None
    known_as: str | None = None
    """The id of the baseline's entry that accepts it, if that entry has one."""
    region: str | None = None
    """The inputs on which it shows, if the sweep found them or a baseline says."""
    file: str | None = None
    """The model that it is about."""

    @property
    def id(self) -> str:
        return str(self.check_id)

    @property
    def case(self) -> str:
        return self.check_id.case

    @property
    def runtime(self) -> str:
        return self.check_id.place.runtime.name

    @property
    def dtype(self) -> str:
        return self.check_id.place.dtype

    @property
    def is_of_a_model(self) -> bool:
        return self.route == "model"

    @property
    def failed(self) -> bool:
        return self.status in ("fail", "error")

    @property
    def deviates(self) -> bool:
        """Whether it failed, accepted by a baseline or not."""
        return self.failed or self.status == "known"

    @property
    def causes(self) -> tuple[str, ...]:
        return (self.cause, *self.also_fits) if self.cause else ()
