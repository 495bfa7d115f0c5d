"""The process between the parent and a worker. It sees that nothing outlives the parent.

A worker cannot do that itself: it may hang in native code with the interpreter locked, or crash
and leave its children behind. This runs as a script, and imports nothing of ours, to start quickly.

    warden.py PARENT_PID SCRATCH_FOLDER COMMAND...

It ends in the way that the command did.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_BETWEEN_LOOKS = 0.1


def main(parent: int, scratch: str, command: list[str]) -> None:
    dismissals: SimpleQueue[None] = SimpleQueue()  # An Event's lock is not safe in a handler.
    signal.signal(signal.SIGTERM, lambda *_: dismissals.put(None))
    _adopt_orphans()
    worker = subprocess.Popen(command)

    def watch() -> None:
        while os.getppid() == parent:
            with suppress(Empty):
                dismissals.get(timeout=_SECONDS_BETWEEN_LOOKS)
                break
        worker.kill()

    threading.Thread(target=watch, daemon=True).start()
    status = worker.wait()
    _kill_descendants()
    if os.getppid() != parent:
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)
    _end_with(status)


def _adopt_orphans() -> None:
    """A descendant whose parent dies then becomes our child, even in a session of its own."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _kill_descendants() -> None:
    if sys.platform != "linux":
        return  # The parent kills the process group, which holds those that did not leave it.
    with suppress(ChildProcessError):  # There are none left.
        while True:
            os.waitpid(-1, os.WNOHANG)
            import psutil

            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
            os.wait()


def _end_with(status: int) -> None:
    if sys.platform != "win32" and status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the worker's.
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
