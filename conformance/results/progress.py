"""How far a run has got."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the stage, how much of it is done, and its size."""


def no_progress(stage: str, done: int, total: int) -> None:
    pass
