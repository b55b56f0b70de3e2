"""A run's speed, and the rows of its log."""

import collections
import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from compgen.training.checkpoints import Progress
from compgen.training.feed import Counts
from compgen.training.step import Report


class Observer(Protocol):
    latest: dict[str, float]  # Each figure's last value.

    def log(self, row: dict[str, Any]) -> None: ...

    def flush(self) -> None:
        """Called before each save, so that the log is never behind a checkpoint."""


def shares(flops: float, busy: float, waited: float, published: float | None) -> dict[str, Any]:
    """Of the time in the loop: the share that the devices waited, and model FLOPs utilisation."""
    seconds = busy + waited
    return {
        "device_wait": waited / seconds if seconds else None,
        "mfu": flops / seconds / published if seconds and published else None,
    }


class _Step(NamedTuple):
    loss: float
    tokens: float
    flops: float
    busy: float
    waited: float
    seconds: float  # Those two, less any spent on saving.


class Times(NamedTuple):
    """The seconds of a dispatch: the last fields of `_Step`."""

    busy: float
    waited: float
    seconds: float


class Clock:
    """It runs from when it is started. Whatever is not timed is time that the devices wait."""

    def __init__(self) -> None:
        self._spent = collections.defaultdict[str, float](float)
        self.start()

    def start(self) -> None:
        self._since = time.monotonic()
        self._spent.clear()

    @contextlib.contextmanager
    def timing(self, activity: Literal["training", "saving", "validating"]) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._spent[activity] += time.monotonic() - started

    def lap(self, shared_by: int) -> Times:
        """Returns each run's equal share of the time since the last lap."""
        spent = self._spent
        elapsed = max(time.monotonic() - self._since - spent["validating"], 1e-9)
        times = (spent["training"], elapsed - spent["training"], elapsed - spent["saving"])
        self.start()
        return Times(*(seconds / shared_by for seconds in times))


class Meter:
    def __init__(
        self,
        observer: Observer,
        clock: Clock,
        published_flops: float | None,
        *,
        batch_size: int,
        passes: int,
        log_every: int,
    ) -> None:
        """`passes` is a step's operations over those of its forward pass."""
        self.observer, self.clock, self._published = observer, clock, published_flops
        self._batch_size, self._passes, self._log_every = batch_size, passes, log_every
        self._unlogged: list[_Step] = []

    def record(
        self, counts: Counts, report: Report, times: Times, progress: Progress, last: int
    ) -> int | None:
        """Adds a dispatch to `progress`, up to its first step that is not finite, which it returns.

        Steps are not timed one by one, so each gets an equal share. The step `last` is logged.
        """
        count = len(counts.tokens)
        for n, (loss, norm, rate) in enumerate(np.stack(report, axis=1)[:count].tolist()):
            if not math.isfinite(loss + norm):
                return progress.step + 1
            flops = self._passes * counts.forward_flops[n]
            self._add(progress, _Step(loss, counts.tokens[n], flops, *(x / count for x in times)))
            is_logged = progress.step % self._log_every == 0 or progress.step == last
            if is_logged or n == count - 1:
                means = self._means(norm, rate).items()
                row = {"step": progress.step, **{name: x for name, x in means if x is not None}}
            if is_logged:
                self.observer.log(row)
                self._unlogged.clear()
        self.observer.latest |= {name: x for name, x in row.items() if name != "step"}
        return None

    def _add(self, progress: Progress, step: _Step) -> None:
        self._unlogged.append(step)
        progress.step += 1
        progress.tokens += int(step.tokens)
        progress.seconds += step.seconds
        progress.flops += step.flops
        progress.busy_seconds += step.busy
        progress.waited_seconds += step.waited

    def _means(self, gradient_norm: float, learning_rate: float) -> dict[str, Any]:
        count = len(self._unlogged)
        total = _Step(*map(math.fsum, zip(*self._unlogged, strict=True)))
        return {
            "loss": total.loss / count,
            "gradient_norm": gradient_norm,
            "learning_rate": learning_rate,
            "examples_per_second": self._batch_size * count / total.seconds,
            "tokens_per_second": total.tokens / total.seconds,
            **shares(total.flops, total.busy, total.waited, self._published),
        }
