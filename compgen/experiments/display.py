"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import datetime
import logging
import time
from types import TracebackType
from typing import Self

from rich import progress
from rich.console import Console

from compgen.training import hosts

logger = logging.getLogger(__name__)

_LINE_SECONDS = 30


class Bar:
    def __init__(self, title: str, total: int, done: int = 0) -> None:
        console = Console(stderr=True)
        self._title, self._total, self.done = title, total, done
        self._start = (time.monotonic(), done)
        self._said_at = time.monotonic()
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            disable=not (console.is_terminal and hosts.is_leader()),
        )
        self._task = self._bar.add_task(title, total=total, completed=done, note="")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, done: int, *notes: str) -> None:
        self.done = done
        now, (started_at, first) = time.monotonic(), self._start
        left = (now - started_at) / max(done - first, 1) * (self._total - done)
        note = ", ".join([*notes, f"{datetime.timedelta(seconds=round(left))} left"])
        self._bar.update(self._task, completed=done, note=note)
        if self._bar.disable and hosts.is_leader() and now - self._said_at > _LINE_SECONDS:
            logger.info("%s %d/%d: %s", self._title, done, self._total, note)
            self._said_at = now
