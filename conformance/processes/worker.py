"""A persistent child process, so that a runtime's crash or hang cannot take the run with it."""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Self, TypeVar

T = TypeVar("T")
DEFAULT_TIMEOUT = 300.0
_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
    f"from {__name__} import serve; serve()"
)


class WorkerDied(Exception):
    """The worker crashed, was killed or timed out. The message ends with its last output."""


class Worker:
    """Runs module-level functions in a child, which starts on demand and again after a death.

    The child keeps its state between calls. An exception raised there is raised here.
    """

    def __init__(self, timeout: float = DEFAULT_TIMEOUT, threads: int = 0) -> None:
        self.timeout, self.threads = timeout, threads
        self._process: subprocess.Popen[bytes] | None = None
        self._waiting_since: float | None = None
        self._timed_out = self.closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        (result,) = self.stream(_once, function, arguments)
        return result  # type: ignore[no-any-return]

    def stream(self, function: Callable[..., Iterable[T]], *arguments: Any) -> Iterator[T]:
        """Each item as the child yields it. The time-out applies to each item."""
        process = self.start()
        assert process.stdin
        assert process.stdout
        kind = "item"
        try:
            process.stdin.write(pickle.dumps(pickle.dumps((function, arguments))))
            process.stdin.flush()
            while True:
                self._waiting_since = time.monotonic()
                kind, value = pickle.load(process.stdout)
                self._waiting_since = None
                if kind != "item":
                    break
                yield value
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise WorkerDied(self._obituary(process)) from None
        finally:
            if kind == "item":  # Unread replies would be taken for the next call's.
                self.restart()
        if kind == "raised":
            raise value

    def output(self) -> str:
        """The end of what the child has printed."""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2000))
        return self._log.read().decode(errors="replace").strip()

    def start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self.closed:
                raise WorkerDied("the run was interrupted")
            if self._process is None:
                self._process = self._spawn()
            return self._process

    def restart(self) -> None:
        """End the child. The next call starts a fresh one."""
        with self._lock:
            process, self._process = self._process, None
        if process:
            _kill(process)
            process.wait()
            for file in (process.stdin, process.stdout, self._log):
                with suppress(OSError):
                    file.close()  # type: ignore[union-attr]
            self._scratch.cleanup()

    def close(self) -> None:
        self.closed = True
        self.restart()

    def _spawn(self) -> subprocess.Popen[bytes]:
        # What the child leaves in its temporary folder goes with it, however it ends.
        self._scratch = tempfile.TemporaryDirectory(prefix="attncheck-", ignore_cleanup_errors=True)
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._timed_out, self._waiting_since = False, None
        environment = {**os.environ, "TMPDIR": self._scratch.name}
        if self.threads:
            for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
                environment[name] = str(self.threads)
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches only the parent, which then ends the child.
        )
        assert process.stdin
        pickle.dump(sys.path, process.stdin)
        process.stdin.flush()
        threading.Thread(target=self._watch, args=(process,), daemon=True).start()
        return process

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        while self._process in (process, None) and process.returncode is None:
            since = self._waiting_since
            if since is not None and time.monotonic() - since > self.timeout:
                self._timed_out = True
                _kill(process)
                return
            time.sleep(0.1)

    def _obituary(self, process: subprocess.Popen[bytes]) -> str:
        if self.closed:
            return "the run was interrupted"
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        code = process.returncode
        if self._timed_out:
            how = f"no answer in {self.timeout:g} s"
        elif code is not None and code < 0:
            how = f"the worker was killed by signal {-code} ({signal.strsignal(-code)})"
        else:
            how = f"the worker exited with status {code}"
        return f"{how}\n{self.output()}".strip()


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


def _once(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
    yield function(*arguments)


def serve() -> None:
    """The child's main loop."""
    faulthandler.enable(all_threads=False)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a runtime prints must stay out of the replies.
    requests: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        os._exit(0)  # The parent is gone; even a hung check must not outlive it.

    def reply(kind: str, value: object) -> None:
        replies.write(pickle.dumps((kind, value)))
        replies.flush()

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            function, arguments = pickle.loads(requests.get())
            for item in function(*arguments):
                reply("item", item)
            reply("done", None)
        except Exception as error:
            error.add_note(f"In the worker:\n{traceback.format_exc()}")
            reply("raised", error)
