"""A process in which a function gets a limited time and memory, whatever it does.

Neither a parser nor one operation of SQLite's can be interrupted, so the kernel ends the process.
It is a new interpreter, not a fork, and it never imports the user's script.
"""

import contextlib
import functools
import gc
import importlib
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from compgen.errors import RunFailed

MEGABYTE = 1 << 20
_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as worker; worker.serve()"
_ALARMS = (signal.SIGPROF, signal.SIGALRM)
_OUT_OF_MEMORY = 3  # An exit status.


class Limits(NamedTuple):
    seconds: float  # Of processor time, so that a busy machine gives the same result.
    memory: int  # In bytes, beyond what the process began with.


PARSING = Limits(seconds=2.0, memory=256 * MEGABYTE)


class Stopped(Exception):
    """A call went past its limits."""


class Worker:
    """Starts at the first call, and again after one that ended it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: str, *arguments: Any, limits: Limits) -> Any:
        """Returns or raises what the function does. It is named as `module:function`."""
        with self._lock:
            try:
                process: Any = self._running()
                try:
                    pickle.dump((function, arguments, limits), process.stdin)
                    process.stdin.flush()
                    result, error = pickle.load(process.stdout)
                except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                    raise Stopped(_cause(process.wait())) from None
            except BaseException:  # After Ctrl-C too, since it is still at work.
                self.close()
                raise
        if error:
            raise error
        return result

    def close(self) -> None:
        if self._process:
            self._end()
        self._process = None

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process and self._process.poll() is None:
            return self._process
        self.close()
        paths = [os.fspath(path) for path in sys.path if path]
        root = str(Path(__file__).parents[2])
        process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *[root] * (root not in paths), *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"MALLOC_ARENA_MAX": "1"},  # An arena counts as 64 MB of memory.
            start_new_session=True,  # The terminal's Ctrl-C goes to the parent alone.
        )
        self._process, self._end = process, weakref.finalize(self, _end, process, os.getpid())
        if not any(line.endswith(b"ready\n") for line in process.stdout):
            raise RunFailed(f"{sys.executable} could not start the process that reads queries.")
        return process


def parsed(function: str, *arguments: Any) -> Any:
    """Calls a parser in the worker that all share. Returns None if it goes past its limits."""
    try:
        return _shared(os.getpid()).call(function, *arguments, limits=PARSING)
    except Stopped:
        return None


@functools.cache
def _shared(process: int) -> Worker:
    """A process that the user forks must not share its parent's."""
    return Worker()


def _end(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:
        with contextlib.suppress(BrokenPipeError), process:
            process.kill()


def _cause(status: int) -> str:
    if -status in _ALARMS:
        return "it ran out of time"
    return "it ran out of memory" if status == _OUT_OF_MEMORY else f"it crashed, status {status}"


def serve() -> None:
    """Answers calls until the parent ends."""
    threading.Thread(target=_follow, args=(os.getppid(),), daemon=True).start()
    for alarm in _ALARMS:
        signal.signal(alarm, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ALARMS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    gc.set_threshold(20_000)  # Parsing makes many small objects.
    size = _address_space()
    print("ready", flush=True)
    replies = os.fdopen(os.dup(1), "wb")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        while True:
            replies.write(_answer(size, *pickle.load(sys.stdin.buffer)))
            replies.flush()
    except EOFError:
        return
    except MemoryError:
        os._exit(_OUT_OF_MEMORY)


def _answer(size: int | None, name: str, arguments: tuple[Any, ...], limits: Limits) -> bytes:
    module, _, attribute = name.partition(":")
    before = resource.getrlimit(resource.RLIMIT_AS)
    try:
        function = getattr(importlib.import_module(module), attribute)
        if size and (before[0] == resource.RLIM_INFINITY or size + limits.memory < before[0]):
            resource.setrlimit(resource.RLIMIT_AS, (size + limits.memory, before[1]))
        signal.setitimer(signal.ITIMER_PROF, limits.seconds)
        signal.setitimer(signal.ITIMER_REAL, 30 + 5 * limits.seconds)  # For waiting on a disk.
        return pickle.dumps((function(*arguments), None))
    except MemoryError:
        raise
    except Exception as error:
        return pickle.dumps((None, error))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)


def _address_space() -> int | None:
    """Returns its size in bytes on Linux, which alone enforces a limit on it."""
    if sys.platform != "linux":
        return None
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def _follow(parent: int) -> NoReturn:
    """Ends the process in the middle of a call, if its parent was killed."""
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)
