"""Starts a sweep's worker, passes signals on to it, and starts another if it dies."""

import contextlib
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from compgen.errors import Interrupted, RunFailed, UserError
from compgen.sweeps import jobs
from compgen.sweeps.groups import Plan
from compgen.sweeps.jobs import Ended, Failure, Job, Logged, Stepped
from compgen.training.signals import Signals

logger = logging.getLogger(__name__)

COMMAND = [sys.executable, "-m", "compgen.sweeps.worker"]
# The exit statuses of a worker that was asked to stop.
_STOPPED = {
    75: signal.SIGTERM, -signal.SIGTERM: signal.SIGTERM,
    130: signal.SIGINT, -signal.SIGINT: signal.SIGINT,
}  # fmt: skip
# What a host waits for its worker to leave a cluster whose other hosts may be stuck.
_EXIT_SECONDS = 60
# JAX takes this share of a GPU's memory. The second name is the older one.
_SHARE_NAMES = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
# Of several workers together. The rest is for their compiled programs and for CUDA itself.
_USUAL_SHARE = 0.85


class Supervisor:
    """This process never takes a device, so a worker that dies leaves none locked."""

    def __init__(self, signals: Signals, warned: set[str], workers: int) -> None:
        """The caller defers the `signals`. All of a sweep's `workers` share what is `warned` of."""
        self._signals, self._workers = signals, workers
        self._process: subprocess.Popen[bytes] | None = None
        self._is_busy = False
        self._warned = warned

    def plan(self, cells: Sequence[Job], size: int | None) -> Plan:
        (answer,) = filter(None, self._ask("plan", cells, size, self._workers))
        if isinstance(answer, Failure):
            raise (UserError if answer.kind == "refused" else RunFailed)(answer.message)
        return answer

    def run(self, group: Sequence[Job]) -> Iterator[Ended | Stepped | None]:
        """Yields the progress, each cell's end, and None whenever the worker has no more to say.

        After a crash, the cells that it took are tried in two halves.
        """
        left, crash = {job.name: job for job in group}, None
        for event in self._ask("run", group):
            if isinstance(event, Failure):
                crash = event
            elif not isinstance(event, Ended):
                yield event
            elif event.failure and event.failure.kind == "crashed":
                crash = event.failure
            else:
                del left[event.name]
                yield event
        if not crash:
            return
        self.close()  # A device may not work again in that process.
        if jobs.hosts() > 1:
            raise RunFailed(
                f"The hosts may not agree on a failure, so the sweep ends: {crash.message}"
            )
        if len(group) == 1:
            yield from (Ended(name, crash) for name in left)
        elif remaining := list(left.values()):
            logger.warning("%s Its %d cells go on in smaller groups.", crash.message, len(left))
            middle = len(remaining) // 2
            for half in filter(None, (remaining[:middle], remaining[middle:])):
                yield from self.run(half)

    def close(self) -> None:
        """An idle worker leaves in good order. A busy one ends as soon as the line is closed."""
        if process := self._process:
            self._process = None
            with contextlib.suppress(OSError), self._connection:
                if not self._is_busy:
                    self._connection.send(None)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)
            process.kill()
            process.wait()

    def _ask(self, *request: Any) -> Iterator[Any]:
        """Yields the worker's answers, and a `Failure` if it dies. A signal lets it save first."""
        process, signals, is_told = self._process or self._start(), self._signals, False
        with contextlib.suppress(EOFError, ConnectionError):
            self._is_busy = True
            self._connection.send(request)
            while (
                is_ready := self._connection.poll(0.1 / self._workers)
            ) or process.poll() is None:
                # It may have had the signal already, and a second Ctrl-C would not let it save.
                if signals.received and not is_told:
                    process.terminate()
                    is_told = True
                match self._connection.recv() if is_ready else None:
                    case Logged() as logged:
                        self._log(logged)
                    case Stepped() | Ended() as event:
                        yield event
                    case [answer]:
                        self._is_busy = False
                        if signals.received:
                            raise Interrupted(signals.received, "The sweep is stopped")
                        yield from filter(None, [answer])
                        return
                if not self._connection.poll():
                    yield None
        status = process.wait()
        if number := signals.received or _STOPPED.get(status):
            raise Interrupted(number, "The sweep is stopped")
        ending = f"exit status {status}" if status >= 0 else signal.Signals(-status).name
        hint = ", as a process that is out of memory does" * (status == -signal.SIGKILL)
        yield Failure("crashed", f"The worker ended with {ending}{hint}.")

    def _start(self) -> "subprocess.Popen[bytes]":
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            number = theirs.fileno()
            # Whatever a cell prints is progress here, so it goes to stderr.
            self._process = subprocess.Popen(
                [*COMMAND, str(number)], stdout=2, pass_fds=[number], env=self._environment()
            )
        return self._process

    def _environment(self) -> dict[str, str]:
        """Divides a GPU's memory among the workers."""
        if self._workers == 1:
            return dict(os.environ)
        name = next(filter(os.environ.get, _SHARE_NAMES), _SHARE_NAMES[0])
        return os.environ | {name: str(float(os.environ.get(name) or _USUAL_SHARE) / self._workers)}

    def _log(self, logged: Logged) -> None:
        """A warning that many cells share is given once. One that was muted has not been given."""
        if logged.level >= logging.WARNING and logger.isEnabledFor(logged.level):
            if logged.text in self._warned:
                return
            self._warned.add(logged.text)
        logger.log(logged.level, "%s%s", logged.name and f"{logged.name}: ", logged.text)
