"""The errors that end a command with a message and no traceback."""

import difflib
import errno
import os
import signal
from collections.abc import Iterable
from typing import Any


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the cure.

    `cgen` prints it with no traceback and exits with status 2.
    """


class NoProbabilities(UserError):
    """A predictor was asked for probabilities that it can't give."""


class GaveUp(UserError):
    """The data does not suit an augmenter, and no setting is at fault."""


class RunFailed(RuntimeError):
    """A run could not go on, though nothing was wrong with its command. Exit status 1."""


class Diverged(RunFailed):
    """The loss or the weights stopped being finite: the run's own result, not the machine's."""


class OutOfMemory(RunFailed):
    """A device had no room. It may not work again in this process."""


class ShownWorse(Exception):
    """The second of two systems is significantly worse. `comparison` is `compare`'s result."""

    def __init__(self, message: str, comparison: dict[str, Any]) -> None:
        super().__init__(message)
        self.comparison = comparison


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, after its work was saved."""

    def __init__(self, signal_number: int, outcome: str = "Stopped, and the work is saved") -> None:
        super().__init__(f"{outcome}. The same command resumes it.")
        self.signal_number = signal_number
        # 75 is EX_TEMPFAIL, by which a scheduler knows to try again.
        self.status = 130 if signal_number == signal.SIGINT else 75


def full_disk(error: Exception, path: object = None) -> str | None:
    """Returns what to tell the user, if that is the cause. Some libraries give it only as text."""
    for cause in map(os.strerror, (errno.ENOSPC, errno.EDQUOT)):
        if cause in str(error):
            path = path or getattr(error, "filename", None) or "a file"
            return (
                f"The disk is full, so {path} could not be written ({cause}). "
                "Free some space, and run the same command again."
            )
    return None


def unknown(kind: str, name: str, known: Iterable[str], hint: str = "") -> UserError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    parts = [f"Unknown {kind} {name!r}."]
    if nearest:
        parts.append(f"Did you mean {nearest[0]!r}?")
    if hint:
        parts.append(hint)
    elif len(names) <= 12:
        parts.append(f"Choose from: {', '.join(names)}.")
    return UserError(" ".join(parts))


def at_least(minimum: float, settings: object, *fields: str) -> None:
    """Checks fields of a settings dataclass. One that is None is left to its default rule."""
    for field in fields:
        value = getattr(settings, field)
        if value is not None and not value >= minimum:
            name = f"{type(settings).__name__}.{field}"
            raise UserError(f"{name} must be at least {minimum}, and is {value}.")


def at_most(maximum: float, settings: object, *fields: str) -> None:
    """Refuses at once a size that would only end in a lack of memory or of time."""
    for field in fields:
        value = getattr(settings, field)
        if value is not None and value > maximum:
            name = f"{type(settings).__name__}.{field}"
            raise UserError(f"{name} can be at most {maximum:,}, and is {value:,}.")
