"""Typed calls into a child process, so that a crash or a hang cannot take the run with it."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import ParamSpec, Self, TypeVar

from .child import Child, WorkerDied
from .serving import End, Item

P = ParamSpec("P")
T = TypeVar("T")
DEFAULT_TIMEOUT = 300.0


class Worker:
    """Runs module-level functions in a child, which starts on demand and again after a death.

    The child keeps its state between calls. An exception raised there is raised here.
    """

    def __init__(self, timeout: float = DEFAULT_TIMEOUT, threads: int = 0) -> None:
        self.timeout, self.threads = timeout, threads
        self.closed = False
        self._child: Child | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        (result,) = self.stream(_once, partial(function, *args, **kwargs))
        return result

    def stream(
        self, function: Callable[P, Iterable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> Generator[T, None, None]:
        """Each item as the child yields it. The time-out applies to each item."""
        child, reply = self._started(), None
        try:
            child.send(partial(function, *args, **kwargs))
            while isinstance(reply := child.receive(), Item):
                yield reply.value
        finally:
            if not isinstance(reply, End):  # Unread replies would be taken for the next call's.
                self.restart()
        if reply.error:
            raise reply.error

    def restart(self) -> None:
        """End the child. The next call starts a fresh one."""
        with self._lock:
            child, self._child = self._child, None
        if child:
            child.end()

    def close(self) -> None:
        self.closed = True
        self.restart()

    def _started(self) -> Child:
        with self._lock:
            if self.closed:
                raise WorkerDied("the run was interrupted")
            self._child = self._child or Child(self.timeout, self.threads)
            return self._child


class InProcess(Worker):
    """For functions that cannot be named to another process. A crash is then the caller's."""

    def stream(
        self, function: Callable[P, Iterable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> Generator[T, None, None]:
        yield from function(*args, **kwargs)


def _once(function: Callable[[], T]) -> Iterator[T]:
    yield function()
