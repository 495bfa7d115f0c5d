"""One worker process as the parent holds it: its pipes, its output and its time limit."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from ..errors import UsageError
from . import serving
from .serving import Reply, Request

OUTPUT_LIMIT = 32 * 2**20
"""Bytes that may be printed between two replies. A verbose runtime prints a thousandth of it."""
_OUTPUT_KEPT = 2000
_SECONDS_TO_END = 5
_WARDEN = Path(__file__).with_name("warden.py")
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {serving.__name__} import serve; serve()"
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
"""Otherwise glibc hands back each check's arrays, and a fifth of the time goes on page faults."""


class WorkerDied(Exception):
    """The worker crashed or was killed. The message ends with its last output."""


class WorkerHung(WorkerDied):
    """It gave no answer in time."""


class Child:
    def __init__(self, timeout: float, threads: int) -> None:
        self._timeout = timeout
        self._waiting_since: float | None = None
        self._timed_out = self._flooded = False
        self._last_output, self._printed = b"", 0
        # What the worker leaves in its temporary folder goes with it, however it ends.
        self._scratch = tempfile.TemporaryDirectory(prefix="attncheck-", ignore_cleanup_errors=True)
        environment = {**_KEEP_FREED_MEMORY, **os.environ, "TMPDIR": self._scratch.name}
        if threads:
            environment |= dict.fromkeys(_THREAD_COUNTS, str(threads))
        warden = [sys.executable, "-P", str(_WARDEN), str(os.getpid()), self._scratch.name]
        self._process = subprocess.Popen(
            [*warden, sys.executable, "-P", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches only the parent, which then ends the worker.
        )
        self._listener = threading.Thread(target=self._keep_last_output, daemon=True)
        self._listener.start()
        threading.Thread(target=self._watch, daemon=True).start()

    def send(self, request: Request) -> None:
        assert self._process.stdin
        message = pickle.dumps(request)
        self._waiting_since = time.monotonic()
        # If the worker is dead, `receive` says how it died.
        with suppress(OSError, ValueError):
            self._process.stdin.write(message)
            self._process.stdin.flush()

    def receive(self) -> Reply:
        assert self._process.stdout
        self._waiting_since = time.monotonic()
        try:
            reply: Reply = pickle.load(self._process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise self._cause_of_death() from None
        self._waiting_since, self._printed = None, 0
        return reply

    def end(self) -> None:
        self._process.terminate()
        self._wait()
        self._kill_group()
        for pipe in (self._process.stdin, self._process.stdout):
            assert pipe
            with suppress(OSError):
                pipe.close()
        self._scratch.cleanup()

    def _wait(self) -> None:
        self._listener.join(_SECONDS_TO_END)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_END)

    def _keep_last_output(self) -> None:
        assert self._process.stderr
        with self._process.stderr as output:
            while chunk := os.read(output.fileno(), 2**16):
                self._last_output = (self._last_output + chunk)[-_OUTPUT_KEPT:]
                self._printed += len(chunk)
                if self._printed > OUTPUT_LIMIT and not self._flooded:
                    self._flooded = True
                    self._process.terminate()

    def _watch(self) -> None:
        while self._process.poll() is None:
            since = self._waiting_since
            if since is not None and time.monotonic() - since > self._timeout:
                self._timed_out = True
                self._process.terminate()
            time.sleep(0.1)
        self._kill_group()

    def _kill_group(self) -> None:
        """For what the warden could not end, as when it was killed itself."""
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _cause_of_death(self) -> Exception:
        self._wait()
        output, status = self._last_output.decode(errors="replace").strip(), self._process.poll()
        if self._flooded:
            return UsageError(
                f"the code under test printed more than the limit of {OUTPUT_LIMIT // 2**20} MiB"
                f" in one step, ending with {output[-60:]!r}"
            )
        if self._timed_out:
            return WorkerHung(f"no answer in {self._timeout:g} s\n{output}".strip())
        if status is not None and status < 0:
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        else:
            how = f"exited with status {status}"
        return WorkerDied(f"the worker {how}\n{output}".strip())
