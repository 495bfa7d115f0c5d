"""The worker that evaluates the graph and the original, while another runs the runtimes."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from ..processes.worker import InProcess, Worker
from . import worker_calls
from .against import Live
from .interface.signature import Signature
from .request import Request
from .scenarios.registry import AGREEMENT
from .scenarios.trial import LENGTH, Trial


@contextmanager
def analyst_for(request: Request, timeout: float) -> Iterator[Worker]:
    """A live module cannot be sent to a worker."""
    if isinstance(request.against, Live):
        try:
            yield InProcess()
        finally:
            worker_calls.forget_files()
    else:
        with Worker(timeout) as worker:
            yield worker


@contextmanager
def working_ahead(
    analyst: Worker, request: Request, signature: Signature, trials: list[Trial]
) -> Iterator[Future[None]]:
    """The analysis begins, and goes on while the block runs. The future holds any error of it.

    Long samples wait, as they would need their memory at the same time as the runtime's.
    """
    is_over = threading.Event()

    def work() -> None:
        analyst.call(worker_calls.begin_analysis, request, signature, trials)
        for index, trial in enumerate(trials):
            if trial.scenario == AGREEMENT and LENGTH not in trial.tags and not is_over.is_set():
                analyst.call(worker_calls.work_ahead, index)

    with ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(work)
        except BaseException:
            analyst.close()  # Or the thread would be waited for.
            raise
        finally:
            is_over.set()
