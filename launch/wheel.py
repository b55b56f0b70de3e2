"""A wheel of the code that is running, however it was installed, and the versions beside it."""

import base64
import functools
import hashlib
import importlib.metadata
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import compgen
from compgen.errors import UserError

_WHEEL = "Wheel-Version: 1.0\nGenerator: compgen\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def _sources() -> Iterator[tuple[str, bytes]]:
    root = Path(compgen.__file__).parent
    # In a checkout, tasks/, launch/ and gin/ are links.
    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            yield path.relative_to(root.parent).as_posix(), path.read_bytes()


def _installed() -> importlib.metadata.Distribution:
    # A checkout's own compgen.egg-info, which comes first inside it, has no METADATA.
    for found in importlib.metadata.distributions(name="compgen"):
        if found.read_text("METADATA"):
            return found
    raise UserError("compgen is not installed, so its requirements are unknown. pip install it.")


def build(folder: Path) -> Path:
    """Needs no build tool and no network, and holds uncommitted edits too."""
    installed = _installed()
    stem = f"compgen-{installed.version}"
    contents = dict(_sources())
    for name in ("METADATA", "entry_points.txt"):
        contents[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    contents[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    path, record = folder / f"{stem}-py3-none-any.whl", f"{stem}.dist-info/RECORD"
    with zipfile.ZipFile(path, "w") as wheel:
        lines = []
        for name, content in contents.items():
            wheel.writestr(name, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            lines.append(f'"{name}",sha256={digest.decode()},{len(content)}\n')
        wheel.writestr(record, "".join(lines) + f"{record},,\n")
    return path


@functools.cache
def pins() -> str:
    """Constraints that give the VMs this machine's version of each package that both have.

    A slice made after a preemption so gets the same versions, as an exact resume needs.
    """
    versions: dict[str, str] = {}
    for found in importlib.metadata.distributions():
        name = re.sub(r"[-_.]+", "-", found.name or "compgen").lower()
        # One installed from a folder or a URL may be on no index.
        if name != "compgen" and not found.read_text("direct_url.json"):
            versions.setdefault(name, found.version.partition("+")[0])
    return "".join(f"{name}=={version}\n" for name, version in sorted(versions.items()))
