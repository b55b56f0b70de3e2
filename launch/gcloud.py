"""Running gcloud."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from typing import Any

from compgen.errors import UserError


class GcloudError(OSError):
    """A gcloud command failed. The message is the end of what it said."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output  # On several VMs, a command that failed on one may have run on others.


def require() -> None:
    if shutil.which("gcloud") is None:
        raise UserError(
            "gcloud is not on PATH. Install the Google Cloud CLI and run `gcloud auth login`. "
            "`cgen launch --dry-run` works without it."
        )


def run(command: Sequence[str], timeout: float) -> str:
    """What the command prints on stdout."""
    # In a session of its own, so that Ctrl-C reaches us alone and cannot cut a deletion short.
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    )
    what = " ".join(word for word in command[:5] if not word.startswith("-"))
    try:
        output, complaint = process.communicate(timeout=timeout)
    except BaseException as error:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        if isinstance(error, subprocess.TimeoutExpired):
            partial = (error.output or b"").decode(errors="replace")
            raise GcloudError(f"`{what}` gave no answer in {timeout:.0f} s.", partial) from None
        raise
    if process.returncode:
        chatter = re.compile(r"\s*$|(SSH|SCP): Attempting|Using (ssh|scp) batch|Retrying: |#####")
        lines = dict.fromkeys(line for line in complaint.splitlines() if not chatter.match(line))
        raise GcloudError("\n".join([f"`{what}` failed:", *list(lines)[-15:]]), output)
    return output


def describe(command: Sequence[str]) -> dict[str, Any] | None:
    """The resource, or None if the API says that there is none. Any other failure raises."""
    try:
        return _json(command)
    except GcloudError as error:
        # As the Cloud TPU API says it, and as Compute Engine does of anything but a project.
        absent = (
            r"^ERROR: \(gcloud\S*\) NOT_FOUND\b|The resource 'projects/[^/']+/\S+' was not found"
        )
        if re.search(absent, str(error), re.MULTILINE):
            return None
        raise


def listed(command: Sequence[str]) -> list[dict[str, Any]]:
    return _json(command)


def _json(command: Sequence[str]) -> Any:
    try:
        return json.loads(run([*command, "--format=json"], timeout=120))
    except ValueError as error:
        raise GcloudError(f"gcloud's answer is not JSON: {error}.") from None
