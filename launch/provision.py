"""Making, inspecting and deleting a slice, through the Cloud TPU API.

This and `remote.py` are all that know the API. Whatever is made carries the job's id as a label,
and nothing without that label is deleted.
"""

import enum
import math
from dataclasses import dataclass
from typing import Any

from compgen.launch import gcloud, hardware
from compgen.launch.jobs import Job

LABEL = "compgen-job"
_LOST_NODE = {"PREEMPTED", "TERMINATED", "STOPPED", "STOPPING", "DELETING", "HIDDEN"}
_LOST_REQUEST = {"SUSPENDING", "SUSPENDED", "DELETING"}
# JAX starts slowly on v5e and later without them.
_HUGE_PAGES = "startup-script=echo always > /sys/kernel/mm/transparent_hugepage/enabled"


class Condition(enum.Enum):
    ABSENT = enum.auto()
    FOREIGN = enum.auto()  # Someone else's, under our name.
    PENDING = enum.auto()  # Any state that we don't know counts as this.
    READY = enum.auto()
    LOST = enum.auto()  # It holds quota until it is deleted.
    REFUSED = enum.auto()  # A queued request that failed.


@dataclass(frozen=True)
class Sighting:
    condition: Condition
    detail: str  # The API's word for it.
    hosts: tuple[str, ...] = ()  # Internal addresses, in the order of --worker.
    type: str = ""
    spot: bool = False

    @property
    def gone(self) -> bool:
        return self.condition not in (Condition.PENDING, Condition.READY)


class Tpu:
    """The slice of one job."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.request = job.request

    def command(self, group: str, verb: str, *words: str) -> list[str]:
        where = [f"--project={self.request.project}", f"--zone={self.request.zone}", "--quiet"]
        return ["gcloud", "compute", "tpus", group, verb, *words, *where]

    def create_command(self) -> list[str]:
        request, name = self.request, self.job.node
        assert request.tpu
        tpu = hardware.parse(request.tpu)
        runtime = request.runtime or tpu.generation.runtime
        labels = [f.partition("=")[2] for f in request.create_flags if f.startswith("--labels=")]
        flags = [f"--accelerator-type={tpu.name}"]
        if request.queued:
            # Should this machine die, the request expires, and does not come true unattended.
            expiry = f"--valid-until-duration={math.ceil(request.wait) + 60}s"
            flags += [f"--runtime-version={runtime}", f"--node-id={name}", expiry]
        else:
            flags += [f"--version={runtime}"]
        flags += ["--spot"] * request.spot
        flags += ["--labels=" + ",".join([*labels, f"{LABEL}={self.job.id}"])]
        own_metadata = any(flag.startswith("--metadata") for flag in request.create_flags)
        if tpu.generation.name not in ("v3", "v4") and not own_metadata:
            flags += [f"--metadata={_HUGE_PAGES}"]
        flags += [flag for flag in request.create_flags if not flag.startswith("--labels=")]
        group = "queued-resources" if request.queued else "tpu-vm"
        return self.command(group, "create", name, *flags)

    def delete_command(self, queued: bool) -> list[str]:
        if queued:
            return self.command("queued-resources", "delete", self.job.node, "--force")
        return self.command("tpu-vm", "delete", self.job.node)

    def create(self) -> None:
        gcloud.run(self.create_command(), timeout=3600)

    def inspect(self) -> Sighting:
        queued, node = self._describe()
        if not all(self._is_ours(found) for found in (queued, node) if found is not None):
            return Sighting(Condition.FOREIGN, "not made by this job")
        if queued is not None:
            state = queued.get("state", {})
            word = state.get("state", "UNKNOWN")
            if word == "FAILED":
                why = state.get("failedData", {}).get("error", {}).get("message", "no reason given")
                return Sighting(Condition.REFUSED, f"FAILED: {why}")
            if word in _LOST_REQUEST or (word == "ACTIVE" and node is None):
                return Sighting(Condition.LOST, word if word != "ACTIVE" else "gone")
            if word != "ACTIVE":
                return Sighting(Condition.PENDING, word)
        if node is None:
            return Sighting(Condition.ABSENT, "gone")
        word = node.get("state", "UNKNOWN")
        # A VM on several networks has an endpoint on each.
        endpoints = node.get("networkEndpoints", [])[:: len(node.get("networkConfigs", [])) or 1]
        hosts = tuple(end["ipAddress"] for end in endpoints if "ipAddress" in end)
        condition = Condition.READY if word == "READY" and hosts else Condition.PENDING
        scheduling = node.get("schedulingConfig", {})
        spot = bool(scheduling.get("spot") or scheduling.get("preemptible"))
        condition = Condition.LOST if word in _LOST_NODE else condition
        return Sighting(condition, word, hosts, node.get("acceleratorType", ""), spot)

    def delete_step(self) -> bool:
        """Deletes one thing that this job made. True if nothing was left to delete."""
        assert not self.request.existing
        for queued, found in zip((True, False), self._describe(), strict=True):
            if found is not None and self._is_ours(found):
                try:
                    gcloud.run(self.delete_command(queued), timeout=1200)
                except gcloud.GcloudError as error:
                    raise Undeletable(str(error)) from None
                return False
        return True

    def _describe(self) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
        """The queued request and the node."""
        name, queued = self.job.node, None
        if self.request.queued:
            queued = gcloud.describe(self.command("queued-resources", "describe", name))
        return queued, gcloud.describe(self.command("tpu-vm", "describe", name))

    def _is_ours(self, resource: dict[str, Any]) -> bool:
        if self.request.existing:
            return True
        specs = resource.get("tpu", {}).get("nodeSpec") or [{"node": resource}]
        return specs[0].get("node", {}).get("labels", {}).get(LABEL) == self.job.id


class Undeletable(gcloud.GcloudError):
    """The API answers but will not delete, as while a slice is being made. Time may cure it."""
