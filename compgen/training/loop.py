"""The training loop."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator

import jax

from compgen.errors import Interrupted, RunFailed, at_least
from compgen.models.network import Weights
from compgen.training import allocator, hosts
from compgen.training.callbacks import Callbacks, Validator
from compgen.training.checkpoints import Checkpoints, NotFinite, Progress
from compgen.training.feed import Feed
from compgen.training.meter import Meter
from compgen.training.profiling import Profile
from compgen.training.signals import Signals
from compgen.training.step import State, Step

# What a host may ask of all, besides to stop, which it asks by its signal's number.
_SAVE = 1


@dataclasses.dataclass(frozen=True)
class Saving:
    """A checkpoint is written `every` so many steps if given, and at least every `minutes`.

    `profile` is a folder for a trace of a few steps.
    """

    every: int | None = None
    minutes: float = 5.0
    log_every: int = 10
    profile: str | None = None

    def __post_init__(self) -> None:
        at_least(1, self, "every", "log_every")
        at_least(0, self, "minutes")


@dataclasses.dataclass
class Loop:
    step: Step
    feed: Feed
    checkpoints: Checkpoints
    saving: Saving
    validator: Validator | None
    callbacks: Callbacks
    # The weights of a state, as decoding takes them.
    for_decoding: Callable[[State], Weights]
    meter: Meter
    profile: Profile
    signals: Signals
    seed: int
    overlaps_saves: bool
    _saved_step: int = 0

    def run(self, state: State, progress: Progress, steps: int) -> None:
        """Trains up to step `steps`, or until it is stopped early. The last step is saved.

        The host hears from the devices once a dispatch. Every host reads the same report at the
        same step, and so takes the same branches.
        """
        dispatches = self.feed.ahead(self._dispatches(state.step, steps))
        with (
            self.checkpoints.writing(),
            contextlib.closing(dispatches),
            contextlib.closing(self.profile),
            jax.transfer_guard("disallow"),
        ):
            self._saved_step = state.step
            if progress.validation_due:  # A signal cut it short.
                self._after_step(state, progress, steps)
            saved_at, has_paused = time.monotonic(), True
            while not progress.stopped_early and (work := next(dispatches, None)):
                with self.profile.around(work.steps), self.meter.timing("training"):
                    report = self.step(state, work.batches, len(work.steps), self.seed)
                    report = jax.device_get(report)
                if diverged_at := self.meter.record(work, report, progress, steps):
                    raise self._diverged(diverged_at)
                if has_paused:
                    allocator.return_freed_memory()

                hosts.alive()
                overdue = time.monotonic() - saved_at >= 60 * self.saving.minutes
                request = hosts.highest(self.signals.received or _SAVE * overdue)
                progress.validation_due = self._validates(state.step, steps)
                if has_paused := bool(request) or self._pauses(state.step, steps):
                    self._save(state, progress)
                    saved_at = time.monotonic()
                self.checkpoints.check()
                if not (request > _SAVE and progress.validation_due):
                    self._after_step(state, progress, steps)
                if request > _SAVE:
                    raise Interrupted(request)

    def _dispatches(self, start: int, steps: int) -> Iterator[range]:
        """Each ends where the host has something to do. The first is one step, to show life."""
        boundaries = {start + 1, *self.profile.boundaries}
        for step in range(start + 1, steps + 1):
            is_full = step - start == self.feed.steps_per_dispatch
            if (
                is_full
                or step in boundaries
                or self._pauses(step, steps)
                or self.callbacks.due(step)
            ):
                yield range(start, step)
                start = step

    def _pauses(self, step: int, steps: int) -> bool:
        """Whether a step is saved, whatever the time and the signals."""
        every = self.saving.every or steps
        return step == steps or step % every == 0 or self._validates(step, steps)

    def _validates(self, step: int, steps: int) -> bool:
        first = self.step.first
        return self.validator is not None and self.validator.due(step - first, steps - first)

    def _after_step(self, state: State, progress: Progress, steps: int) -> None:
        """Validates, and then calls the user's callbacks, so that they see the scores."""
        self._validate_if_due(state, progress)
        if not self.callbacks.due(state.step):
            return
        observer = self.meter.observer
        try:
            with self.meter.timing("validating"), jax.transfer_guard("allow"):
                at = self.callbacks(state.step, observer.latest, lambda: self.for_decoding(state))
        except Exception:
            if jax.process_count() == 1:  # Other hosts may not have failed, and would not join in.
                self._save(state, progress)
            raise
        if at.logged:
            observer.log({"step": state.step, **at.logged})
            observer.flush()
        if hosts.highest(at.stopped) and state.step < self.callbacks.steps:
            progress.stopped_early = True
            progress.validation_due = bool(self.validator) and not self._validates(
                state.step, steps
            )
            self._save(state, progress)
            self._validate_if_due(state, progress)

    def _validate_if_due(self, state: State, progress: Progress) -> None:
        """The step is saved first, so a signal that ends validation loses none."""
        if progress.validation_due and self.validator:
            with self.meter.timing("validating"), jax.transfer_guard("allow"):
                scalars = self.validator(self.for_decoding(state), progress)
            self.meter.observer.log({"step": state.step, **scalars})
            self.meter.observer.flush()
            self.checkpoints.amend(progress)

    def _save(self, state: State, progress: Progress) -> None:
        with self.meter.timing("saving"), jax.transfer_guard("allow"):
            self.meter.observer.flush()
            if state.step == self._saved_step:
                self.checkpoints.amend(progress)
                return
            self._saved_step = state.step
            try:
                self.checkpoints.save(state, progress)
            except NotFinite:  # An update can overflow though its loss and gradients were finite.
                raise self._diverged(state.step) from None
            if not self.overlaps_saves:
                self.checkpoints.wait()

    def _diverged(self, step: int) -> RunFailed:
        self.meter.observer.flush()
        self.checkpoints.wait()
        last = self.checkpoints.last()
        kept = f"The checkpoint of step {last.step} is kept." if last else "Nothing was saved."
        return RunFailed(
            f"The loss or the weights stopped being finite at step {step}. {kept}\n"
            "Try a lower --learning-rate, in a new folder."
        )
