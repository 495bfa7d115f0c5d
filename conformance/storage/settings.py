"""`[tool.attncheck]` in the nearest pyproject.toml."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from ..errors import UsageError
from ..plan.checks import Selection
from ..processes.worker import DEFAULT_TIMEOUT
from .documents import read, validated


@dataclass(frozen=True)
class Settings:
    runtimes: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    baseline: Path | None = None
    strict: bool = False
    jobs: int | None = None
    timeout: float = DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        if not (self.timeout > 0 and (self.jobs is None or 1 <= self.jobs <= 256)):
            raise ValueError("timeout must be above 0, and jobs from 1 to 256")


def load_settings(start: Path) -> Settings:
    files = (folder / "pyproject.toml" for folder in (start, *start.parents))
    path = next((file for file in files if file.is_file()), None)
    tools = read(path).get("tool") if path else None
    if not path or not isinstance(tools, dict) or "attncheck" not in tools:
        return Settings()
    where = f"{path}: [tool.attncheck]"
    settings = validated(Settings, tools["attncheck"], where, [f.name for f in fields(Settings)])
    try:
        Selection(None, settings.runtimes, settings.routes, settings.dtypes)
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None
    return replace(settings, baseline=settings.baseline and path.parent / settings.baseline)
