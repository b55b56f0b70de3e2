"""Loads something of the user's own, named as `module:name` or `file.py:name`."""

import functools
import importlib
import runpy
import zlib
from pathlib import Path
from typing import Any

from compgen.errors import UserError, unknown


@functools.cache
def _run(path: Path, content: bytes) -> dict[str, Any]:
    """Once, and under a name of its own: gin refuses a function that is registered twice."""
    return runpy.run_path(str(path), run_name=f"plugin_{zlib.crc32(bytes(path) + content)}")


def load(kind: str, reference: str, folder: Path = Path()) -> object:
    """`kind` is what to call it in errors. A file's path starts from `folder`."""
    source, _, name = reference.rpartition(":")
    try:
        if source.endswith(".py"):
            members = _run(path := (folder / source).resolve(), path.read_bytes())
        else:
            members = vars(importlib.import_module(source))
    except Exception as error:  # The user's code may raise anything.
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"Cannot load the {kind} {reference}: {cause}.") from error
    if name not in members:
        raise unknown(kind, name, members, f"{source} does not define it.")
    return members[name]
