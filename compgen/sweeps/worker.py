"""The process that runs a sweep's cells. It keeps its models and programs from one to the next."""

import contextlib
import dataclasses
import errno
import gc
import logging
import os
import queue
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import jax

from compgen.config.settings import ModelChoice
from compgen.errors import Diverged, Interrupted, OutOfMemory, RunFailed, UserError
from compgen.garbage import collect_garbage_rarely
from compgen.methods.method import Method
from compgen.models import weights
from compgen.models.network import Weights
from compgen.models.source import Source
from compgen.models.weights import Layout
from compgen.runs.display import Bar
from compgen.runs.run import run_together
from compgen.runs.setup.given import Given
from compgen.runs.systems import sources
from compgen.runs.systems.network import start_devices
from compgen.sweeps import groups
from compgen.sweeps.jobs import Ended, Failure, Job, Logged, Stepped
from compgen.training import allocator, attempt, mesh

# Weights stay on the devices between groups if they take no more of the memory than this.
_KEPT_SHARE = 1 / 16


class _Worker(logging.Handler):
    """It answers requests, and sends its log and its progress to the sweep's own process."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection, self._sending = connection, threading.Lock()
        self._model: tuple[Any, Source] | None = None

    def send(self, message: object) -> None:
        with self._sending:
            self._connection.send(message)

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Logged(attempt.current_name.get(), record.levelno, record.getMessage()))

    def plan(self, jobs: Sequence[Job], size: int | None, workers: int) -> groups.Plan:
        return groups.plan(jobs, size, workers)

    def run(self, jobs: Sequence[Job]) -> None:
        configs, given = {job.name: job.config for job in jobs}, Given(open_model=self._open_model)
        for name, outcome in run_together(configs, _Relay(self), given):
            self.send(Ended(name, _failure(outcome) if isinstance(outcome, Exception) else None))

    def _open_model(self, choice: ModelChoice, method: Method) -> Source:
        key = choice, method.freezes, method.reads_train
        if not self._model or self._model[0] != key:
            self._model = None  # Its weights go first.
            self._model = key, _keeping_weights(sources.open_model(choice, method))
        return self._model[1]


class _Relay(Bar):
    def __init__(self, worker: _Worker) -> None:
        self._worker = worker

    @contextlib.contextmanager
    def phase(self, title: str, total: int, done: int = 0) -> Iterator[None]:
        self._title, self._total = title, total
        self.show(done)
        yield

    def show(self, done: int, *notes: str, share: float | None = None) -> None:
        self.done = done
        self._worker.send(Stepped(self._title, done, self._total, notes))


def _keeping_weights(source: Source) -> Source:
    """Returns one that reads each weight once. It gives out copies, since training donates them."""
    load, kept = source.load, dict[tuple[str, Any], jax.Array]()
    if not load or 4 * source.parameters > _KEPT_SHARE * mesh.device_memory(jax.local_devices()[0]):
        return source

    def load_once(wanted: Layout) -> Weights:
        if lacking := {name: x for name, x in wanted.items() if (name, x) not in kept}:
            kept.update({(name, lacking[name]): x for name, x in load(lacking).items()})
        return weights.snapshot({name: kept[name, array] for name, array in wanted.items()})

    return dataclasses.replace(source, load=load_once)


def _failure(error: Exception) -> Failure:
    if isinstance(error, UserError):
        is_disk_full = getattr(error.__context__, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        return Failure("failed" if is_disk_full else "refused", str(error))
    if isinstance(error, OutOfMemory):  # Its cells are then tried in smaller groups.
        return Failure("crashed", str(error))
    if isinstance(error, RunFailed | OSError):
        return Failure("diverged" if isinstance(error, Diverged) else "failed", str(error))
    traceback.print_exception(error)
    message = f"{type(error).__name__}: {error}".partition("\n")[0][:300]
    is_of_devices = isinstance(error, MemoryError | jax.errors.JaxRuntimeError)
    return Failure("crashed" if is_of_devices else "failed", f"{message.rstrip('.')}.")


def _listen(connection: Connection, requests: "queue.SimpleQueue[Any]") -> None:
    """However the sweep's process ends, this one ends with it."""
    try:
        while request := connection.recv():
            requests.put(request)
    except (EOFError, OSError):
        os._exit(1)
    requests.put(None)


def serve(connection: Connection) -> int:
    """A request is a method's name and its arguments. Its last answer is the result, in a list."""
    worker, requests = _Worker(connection), queue.SimpleQueue[Any]()
    logger = logging.getLogger("compgen")
    logger.handlers, logger.propagate = [worker], False
    logger.setLevel(logging.INFO)
    collect_garbage_rarely()
    threading.Thread(target=_listen, args=(connection, requests), daemon=True).start()
    try:
        while request := requests.get():
            try:
                start_devices()
                answer = getattr(worker, request[0])(*request[1:])
            except Exception as error:
                answer = _failure(error)
            worker.send([answer])
            gc.collect()
            allocator.return_freed_memory()
    except KeyboardInterrupt as error:
        return error.status if isinstance(error, Interrupted) else 130
    return 0


if __name__ == "__main__":
    raise SystemExit(serve(Connection(int(sys.argv[1]))))
