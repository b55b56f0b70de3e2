"""A trace of a few training steps, for TensorBoard's profile plug-in or for Perfetto."""

import contextlib
import logging
from collections.abc import Iterator

import jax

from compgen.errors import UserError
from compgen.records import files

logger = logging.getLogger(__name__)

_STEPS = 3  # In each of two dispatches, so that the trace shows the gap between them.


class Profile:
    """It passes over the first step, which warms up, unless there is no other."""

    def __init__(self, folder: str | None, steps: range) -> None:
        self._folder = folder
        self._traced = (steps[1:] or steps)[: 2 * _STEPS] if folder else range(0)
        self._tracing = contextlib.ExitStack()

    @property
    def boundaries(self) -> set[int]:
        """The steps before which a dispatch must end."""
        return {*self._traced[::_STEPS], self._traced.stop}

    @contextlib.contextmanager
    def around(self, steps: range) -> Iterator[None]:
        if self._folder and steps.start == self._traced.start:
            self._tracing.enter_context(
                jax.profiler.trace(self._folder, create_perfetto_trace=True)
            )
        with jax.profiler.StepTraceAnnotation("train", step_num=steps.start):
            yield
        if steps.stop == self._traced.stop:
            self.close()
            first, last = self._traced.start + 1, self._traced.stop
            logger.info("A trace of steps %d to %d is in %s.", first, last, self._folder)

    def close(self) -> None:
        self._tracing.close()


def prepare(folder: str) -> str:
    """The folder as JAX takes it. One that can't be written is refused before any work."""
    if files.is_remote(folder):
        raise UserError("--profile takes a local folder. Copy it to the bucket afterwards.")
    path = files.locate(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write a profile to {folder}: {error.strerror}.") from None
    return str(path)
