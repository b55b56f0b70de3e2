"""Lets Ctrl-C, SIGTERM and a closed terminal end a wait, but not a clean-up."""

import contextlib
import os
import signal
import stat
from collections.abc import Iterator

_allowed = False


def _handle(number: int, frame: object) -> None:
    global _allowed
    if number == signal.SIGHUP:  # Writing to a closed terminal would raise.
        for descriptor in (1, 2):
            if stat.S_ISCHR(os.fstat(descriptor).st_mode):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    if _allowed:
        _allowed = False  # At once, so that a second Ctrl-C can't land in the first one's handling.
        raise KeyboardInterrupt


@contextlib.contextmanager
def held() -> Iterator[None]:
    """Ignores the signals, except inside `allowed`. One that `nohup` turned off stays off."""
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    before = {
        n: signal.signal(n, _handle) for n in numbers if signal.getsignal(n) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def allowed() -> Iterator[None]:
    """Inside `held`, turns the first signal into a KeyboardInterrupt."""
    global _allowed
    _allowed = True
    try:
        yield
    finally:
        _allowed = False
