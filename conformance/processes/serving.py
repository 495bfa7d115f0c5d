"""A worker's own side: what it is asked, what it answers, and its main loop."""

import faulthandler
import gc
import os
import pickle
import traceback
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""At Python's 700, a tenth of the time goes on scanning a graph's long-lived objects."""


class Item(NamedTuple):
    value: Any


class End(NamedTuple):
    error: Exception | None


Reply = Item | End
Request = Callable[[], Iterable[Any]]
"""A module-level generator with its arguments bound. It is answered by its items, then an End."""


def serve() -> None:
    faulthandler.enable(all_threads=False)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # The code under test may read or print, and must not meet our messages when it does.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(reply: Reply) -> None:
        replies.write(pickle.dumps(reply))
        replies.flush()

    while requests.peek(1):
        request: Request = pickle.load(requests)
        try:
            for value in request():
                send(Item(value))
        except Exception as error:
            send(End(_portable(error)))
        else:
            send(End(None))


def _portable(error: Exception) -> Exception:
    """The error with its traceback as a note, in a form that can be rebuilt in the parent."""
    note = f"In the worker:\n{traceback.format_exc()}"
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(note)
    return error
