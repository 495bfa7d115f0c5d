"""A cancelled job ends as after Ctrl-C: workers are stopped, and the reports are written."""

import signal
import time

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
_GRACE_SECONDS = 10
"""CI systems and `timeout` send several signals in a row. Only one that comes later is obeyed."""


class Cancellation:
    def __init__(self) -> None:
        self._first_signal_at: float | None = None
        self._finishing = False

    def listen(self) -> None:
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, self._handle)

    def let_finish(self) -> None:
        """The work is done. From here on a signal would only cost the reports."""
        self._finishing = True

    def _handle(self, *_: object) -> None:
        if self._first_signal_at is None:
            self._first_signal_at = time.monotonic()
            if not self._finishing:
                raise KeyboardInterrupt
        elif time.monotonic() - self._first_signal_at > _GRACE_SECONDS:
            raise KeyboardInterrupt


cancellation = Cancellation()
