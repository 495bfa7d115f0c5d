"""Several workers, fed from one queue."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Self, TypeVar

from ..errors import UsageError
from ..storage.settings import Settings
from .worker import DEFAULT_TIMEOUT, Worker

T = TypeVar("T")
_MOST_BY_DEFAULT = 4
"""Each holds a runtime, and on a GPU a context."""
_MOST_EXPORTERS, _EXPORTER_BYTES = 16, 2**30


@dataclass(frozen=True)
class Resources:
    jobs: int | None = None
    """Worker processes. None is one a core, up to four."""
    timeout: float = DEFAULT_TIMEOUT
    """Seconds for one step."""

    def __post_init__(self) -> None:
        if not self.timeout > 0:
            raise UsageError(f"the time-out must be a number of seconds, not {self.timeout}")
        if self.jobs is not None and self.jobs < 0:
            raise UsageError(f"there cannot be {self.jobs} jobs")

    def pool(self) -> "Pool":
        size = self.jobs or min(_cores(), _MOST_BY_DEFAULT)
        return Pool([Worker(self.timeout, threads=1) for _ in range(size)])

    def exporters(self, graphs: int) -> "Pool":
        """Exports are long and need only a core, so a large machine does many at once."""
        if self.jobs:
            return self.pool()
        import psutil

        room = max(psutil.virtual_memory().available // _EXPORTER_BYTES, 1)
        worth_starting = max(graphs // 8, _MOST_BY_DEFAULT)
        return replace(self, jobs=min(_cores(), room, worth_starting, _MOST_EXPORTERS)).pool()


def resources_for(settings: Settings, jobs: int | None, timeout: float | None) -> Resources:
    """What was typed wins over the settings."""
    return Resources(jobs or settings.jobs, timeout or settings.timeout or DEFAULT_TIMEOUT)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    def __init__(self, workers: Sequence[Worker]) -> None:
        self.workers = workers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for worker in self.workers:
            worker.close()

    def each(self, work: Callable[[Worker, T], None], items: Sequence[T]) -> None:
        """Do the work for every item. An exception or Ctrl-C ends the workers and is raised."""
        if len(items) == 1 or len(self.workers) == 1:
            for item in items:
                work(self.workers[0], item)
            return
        waiting: SimpleQueue[T | None] = SimpleQueue()
        for entry in (*items, *(None for _ in self.workers)):
            waiting.put(entry)

        def drain(worker: Worker) -> None:
            while (item := waiting.get()) is not None and not worker.closed:
                work(worker, item)

        with ThreadPoolExecutor(len(self.workers)) as threads:
            try:
                for future in as_completed([threads.submit(drain, w) for w in self.workers]):
                    future.result()
            except BaseException:
                self.close()
                raise
