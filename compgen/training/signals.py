"""SIGTERM and Ctrl-C, put off until the work can be saved."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from compgen.errors import Interrupted
from compgen.training import hosts


class Signals:
    """While `deferring`, the first signal is only noted. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.received = 0

    @contextlib.contextmanager
    def deferring(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield  # Only the main thread may handle signals.
            return
        before = {n: signal.signal(n, self._note) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                # None is a handler from outside Python, such as jax.distributed's.
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def check(self) -> None:
        """Stops every host if any has had a signal. Call it where nothing would be lost."""
        hosts.alive()
        if number := hosts.highest(self.received):
            raise Interrupted(number)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
        if number == signal.SIGINT:  # Not by logging, whose lock this thread may hold.
            with contextlib.suppress(OSError):
                os.write(
                    2, b"\nStopping as soon as the work is saved. Ctrl-C again stops at once.\n"
                )
