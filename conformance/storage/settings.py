"""`[tool.attncheck]` in the nearest pyproject.toml that has it."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from ...exporters.registry import ROUTE_CHOICES
from ...runners.registry import runtimes
from ...spec.dtypes import PRECISIONS
from ..errors import UsageError, require_known
from .documents import read_toml, validated


@dataclass(frozen=True)
class Settings:
    runtimes: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    baseline: Path | None = None
    strict: bool = False
    jobs: int | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError("timeout must be above 0")
        if self.jobs is not None and not 1 <= self.jobs <= 256:
            raise ValueError("jobs must be from 1 to 256")


def load_settings(start: Path) -> Settings:
    """A package's own pyproject.toml, with no such table, does not hide the repository's."""
    for folder in (start, *start.parents):
        path = folder / "pyproject.toml"
        tools = read_toml(path).get("tool") if path.is_file() else None
        if isinstance(tools, dict) and "attncheck" in tools:
            return _settings(path, tools["attncheck"])
    return Settings()


def _settings(path: Path, table: object) -> Settings:
    where = f"{path}: [tool.attncheck]"
    settings = validated(Settings, table, where, [field.name for field in fields(Settings)])
    try:
        require_known("runtime", settings.runtimes, runtimes())
        require_known("route", settings.routes, ROUTE_CHOICES)
        require_known("dtype", settings.dtypes, PRECISIONS)
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None
    return replace(settings, baseline=settings.baseline and path.parent / settings.baseline)
