"""The training loop."""

import collections
import dataclasses
import math
import time
from typing import Any, Protocol

import jax
import numpy as np

from compgen.errors import Interrupted, RunFailed, at_least
from compgen.training import hosts
from compgen.training.checkpoints import Checkpoints, Progress
from compgen.training.feed import Feed
from compgen.training.hooks import Validator
from compgen.training.signals import Signals
from compgen.training.step import Report, State, Step

# What a host may ask of all, besides to stop, which it asks by its signal's number.
_SAVE = 1


@dataclasses.dataclass(frozen=True)
class Saving:
    """A checkpoint is written `every` so many steps if given, and at least every `minutes`."""

    every: int | None = None
    minutes: float = 5.0
    log_every: int = 10

    def __post_init__(self) -> None:
        at_least(1, self, "every", "log_every")
        at_least(0, self, "minutes")


class Observer(Protocol):
    def stepped(self, step: int, loss: float, examples_per_second: float) -> None: ...

    def log(self, row: dict[str, Any]) -> None: ...

    def flush(self) -> None:
        """Called before each save, so that the log is never behind a checkpoint."""


@dataclasses.dataclass
class Loop:
    step: Step
    feed: Feed
    checkpoints: Checkpoints
    saving: Saving
    validator: Validator | None
    observer: Observer
    signals: Signals
    seed: int
    # The time that an operation of the forward pass takes at best, with its part of the backward.
    seconds_per_flop: float

    def run(self, state: State, progress: Progress, steps: int) -> None:
        """Trains up to step `steps`, or until validation stops it. The last step is saved."""
        pending: collections.deque[Report] = collections.deque()
        window = _Window()
        saved_at = read_at = time.monotonic()
        asked, first = 0, self.step.first
        while state.step < steps and not progress.stopped_early:
            hosts.alive()
            overdue = time.monotonic() - saved_at >= 60 * self.saving.minutes
            request = self.signals.received or _SAVE * overdue
            pending.append(self.step(state, self.feed(state.step), self.seed, request))

            validate = self.validator and self.validator.due(state.step - first, steps - first)
            save = state.step == steps or state.step % (self.saving.every or steps) == 0
            # Reports are read a step late, so the devices never wait for this loop. Every host
            # reads the same ones at the same step, and so takes the same branches.
            while len(pending) > (0 if validate or save or asked else 1):
                report = jax.device_get(pending.popleft())
                now = time.monotonic()
                self._record(report, progress, window, now - read_at, steps)
                read_at = now
                asked = max(asked, int(report.request))
            if pending:
                continue

            if validate and self.validator:
                scalars = self.validator(state.weights, progress)
                self.observer.log({"step": state.step, **scalars})
                save = save or progress.best_step == state.step or progress.stopped_early
            if save or asked:
                self._save(state, progress)
                saved_at = time.monotonic()
            if asked > _SAVE:
                raise Interrupted(asked)
            asked = 0
            read_at = time.monotonic()

    def _record(
        self, report: Report, progress: Progress, window: "_Window", seconds: float, steps: int
    ) -> None:
        if not np.isfinite([report.loss, report.gradient_norm]).all():
            raise self._diverged(progress.step + 1)
        tokens = self.feed.tokens(progress.step)
        ideal = self.feed.forward_flops(progress.step) * self.seconds_per_flop
        progress.step += 1
        progress.ideal_seconds += ideal
        progress.seconds += seconds
        progress.tokens += tokens
        window.add(float(report.loss), tokens, seconds, ideal)
        speed = self.feed.batch_size * len(window.losses) / window.seconds
        self.observer.stepped(progress.step, window.loss, speed)
        if progress.step % self.saving.log_every == 0 or progress.step == steps:
            self.observer.log(
                {
                    "step": progress.step,
                    "loss": window.loss,
                    "gradient_norm": float(report.gradient_norm),
                    "learning_rate": float(report.learning_rate),
                    "examples_per_second": speed,
                    "tokens_per_second": window.tokens / window.seconds,
                    "utilisation": window.ideal_seconds / window.seconds,
                }
            )
            window.clear()

    def _save(self, state: State, progress: Progress) -> None:
        # An update can overflow though its loss and gradients were finite.
        if not _all_finite((state.trainable, state.optimizer)):
            raise self._diverged(state.step)
        self.observer.flush()
        self.checkpoints.save(state, progress)

    def _diverged(self, step: int) -> RunFailed:
        self.observer.flush()
        last = self.checkpoints.last()
        kept = f"The checkpoint of step {last.step} is kept." if last else "Nothing was saved."
        return RunFailed(
            f"The loss or the weights stopped being finite at step {step}. {kept}\n"
            "Try a lower --learning-rate, in a new folder."
        )


@jax.jit
def _all_finite(tree: Any) -> jax.Array:
    return jax.numpy.stack([jax.numpy.isfinite(x).all() for x in jax.tree.leaves(tree)]).all()


@dataclasses.dataclass
class _Window:
    """The steps since the last logged one."""

    losses: list[float] = dataclasses.field(default_factory=list)
    tokens: int = 0
    seconds: float = 0.0
    ideal_seconds: float = 0.0

    @property
    def loss(self) -> float:
        return math.fsum(self.losses) / len(self.losses)

    def add(self, loss: float, tokens: int, seconds: float, ideal_seconds: float) -> None:
        self.losses.append(loss)
        self.tokens += tokens
        self.ideal_seconds += ideal_seconds
        self.seconds += max(seconds, 1e-9)

    def clear(self) -> None:
        self.losses, self.tokens, self.seconds, self.ideal_seconds = [], 0, 0.0, 0.0
