"""What the driver asks of a way to get a slice. `tpu_api.py` and `compute.py` are the two ways.

Whatever is made carries the job's id, as a label or in its name, and nothing else is deleted.
"""

import abc
import enum
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from compgen.launch import gcloud, pace
from compgen.launch.jobs import Job

LABEL = "compgen-job"
# In a command, this stands for each VM's name in turn.
EACH = "@VM@"
# JAX starts slowly on v5e and later without them.
_HUGE_PAGES = "echo always > /sys/kernel/mm/transparent_hugepage/enabled"


class Condition(enum.Enum):
    ABSENT = enum.auto()
    FOREIGN = enum.auto()  # Someone else's, under our name.
    PENDING = enum.auto()  # Any state that we don't know counts as this.
    READY = enum.auto()
    LOST = enum.auto()  # It holds quota until it is deleted.
    REFUSED = enum.auto()  # A request that failed.


@dataclass(frozen=True)
class Sighting:
    condition: Condition
    detail: str  # The API's word for it.
    hosts: tuple[str, ...] = ()  # Internal addresses, in the order of the workers.
    type: str = ""
    spot: bool = False
    instances: tuple[str, ...] = ()  # In Compute Engine, the VMs' names in that order.

    @property
    def gone(self) -> bool:
        return self.condition not in (Condition.PENDING, Condition.READY)


class Undeletable(gcloud.GcloudError):
    """The API answers but will not delete, as while a slice is being made. Time may cure it."""


class Refusal(enum.Enum):
    """Why a request for a slice failed. The values are for the log."""

    NO_CAPACITY = "No capacity in the zone"
    PREEMPTED = "The slice was preempted while it was being made"
    INTERNAL = "Google's API had an internal error"
    LASTING = "The request failed"


def refusal(said: str) -> Refusal:
    """Reads the gRPC code that the Cloud TPU API gives, or else the error's words.

    A lack of quota has the code of a lack of capacity, and never passes.
    """
    found = re.search(r'\bcode"?:? (\d+)\b', said)
    code, words = found and int(found[1]), said.lower()
    if "quota" in words:
        return Refusal.LASTING
    if code in (8, 9) or re.search("capacity|resource_pool_exhausted|enough resources", words):
        return Refusal.NO_CAPACITY
    if code == 3 and "preempted" in words:
        return Refusal.PREEMPTED
    if code == 13 or re.search(r"\bINTERNAL(_ERROR)?\b|Internal error", said):
        return Refusal.INTERNAL
    return Refusal.LASTING


class Route(abc.ABC):
    """The slice of one job."""

    def __init__(self, job: Job) -> None:
        self.job, self.request = job, job.request

    @abc.abstractmethod
    def create_commands(self) -> list[list[str]]: ...

    @abc.abstractmethod
    def delete_commands(self) -> list[list[str]]: ...

    @abc.abstractmethod
    def inspect(self) -> Sighting: ...

    @abc.abstractmethod
    def delete_step(self) -> bool:
        """Deletes one thing that this job made. True if nothing was left to delete."""

    @abc.abstractmethod
    def ssh_command(self, line: str) -> list[str]:
        """Runs a line on every VM."""

    @abc.abstractmethod
    def scp_command(self, source: str, target: str, worker: int | str) -> list[str]:
        """A place on the VMs begins with a colon. `worker` is a number or "all"."""

    @abc.abstractmethod
    def awaiting(self) -> list[str]:
        """Returns shell commands that wait for the slice, and set `hosts` to its addresses."""

    def create(self) -> None:
        for command in self.create_commands():
            gcloud.run(command, timeout=3600)

    def run(self, command: Sequence[str], timeout: float) -> str:
        """Runs one of the commands that reach the VMs."""
        return gcloud.run(command, timeout)

    def shell_line(self, command: Sequence[str]) -> str:
        """The same, for a script."""
        return shlex.join(command)

    @property
    def deadline(self) -> int | None:
        """When the cloud itself ends the slice: late enough for the launcher to do it first."""
        timeout = None if self.request.keep else self.request.timeout
        return round(self.job.launched + timeout + pace.CLOUD_GRACE_SECONDS) if timeout else None

    def own_flags(self, *, huge_pages: bool, watchdog: Sequence[Sequence[str]] = ()) -> list[str]:
        """Returns the user's flags for `create`, with our label and our startup script.

        `watchdog` are the commands by which a VM ends its own slice at the deadline.
        """
        flags = self.request.create_flags

        def values(name: str) -> list[str]:
            return [flag.partition("=")[2] for flag in flags if flag.startswith(f"--{name}=")]

        script = [_HUGE_PAGES] * huge_pages
        if watchdog and self.deadline:
            ending = " || ".join(map(shlex.join, watchdog))
            waiting = f"while [ $(date +%s) -lt {self.deadline} ]; do sleep 30; done"
            script.append(f"({waiting}; until {ending}; do sleep 60; done) >/dev/null 2>&1 &")
        has_own = any("startup-script" in flag for flag in flags)
        ours = [f"startup-script={'; '.join(script)}"] if script and not has_own else []
        merged = {"labels": [*values("labels"), f"{LABEL}={self.job.id}"]}
        merged["metadata"] = [*values("metadata"), *ours]
        rest = [flag for flag in flags if not flag.startswith(("--labels=", "--metadata="))]
        return [*(f"--{name}={','.join(x)}" for name, x in merged.items() if x), *rest]

    def _delete(self, command: Sequence[str]) -> None:
        try:
            gcloud.run(command, timeout=1200)
        except gcloud.GcloudError as error:
            raise Undeletable(str(error)) from None
