"""The error that a user's mistake raises."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the cure.

    `cgen` prints it with no traceback and exits with status 2.
    """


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
