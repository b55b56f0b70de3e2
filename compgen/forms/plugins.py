"""Loads something of the user's own, named as `module:name` or `file.py:name`."""

import importlib
import runpy
from pathlib import Path

from compgen.errors import UserError, unknown


def load(kind: str, reference: str, folder: Path = Path()) -> object:
    """`kind` is what to call it in errors. A file's path starts from `folder`."""
    source, _, name = reference.rpartition(":")
    try:
        if source.endswith(".py"):
            members = runpy.run_path(str(folder / source))
        else:
            members = vars(importlib.import_module(source))
    except Exception as error:  # The user's code may raise anything.
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"Cannot load the {kind} {reference}: {cause}.") from error
    if name not in members:
        raise unknown(kind, name, members, f"{source} does not define it.")
    return members[name]
