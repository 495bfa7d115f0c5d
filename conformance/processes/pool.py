"""Several workers, fed from one queue."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue
from typing import Self, TypeVar

from .worker import Worker

T = TypeVar("T")


def default_jobs() -> int:
    """A worker a core, up to 4: each exporter holds about 400 MB."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4)


class Pool:
    def __init__(self, size: int, timeout: float) -> None:
        self.workers = [Worker(timeout, threads=1) for _ in range(size)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.close()

    def each(self, work: Callable[[Worker, T], None], items: Sequence[T]) -> None:
        """Do the work for every item. An exception or Ctrl-C ends the workers and is raised."""
        if len(items) == 1:
            work(self.workers[0], items[0])
            return
        waiting: SimpleQueue[T | None] = SimpleQueue()
        for item in (*items, *(None for _ in self.workers)):
            waiting.put(item)

        def drain(worker: Worker) -> None:
            while (item := waiting.get()) is not None and not worker.closed:
                work(worker, item)

        with ThreadPoolExecutor(len(self.workers)) as threads:
            try:
                for future in as_completed([threads.submit(drain, w) for w in self.workers]):
                    future.result()
            except BaseException:
                self.__exit__()
                raise
