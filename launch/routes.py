"""Which way a job gets its slice."""

from compgen.launch import hardware
from compgen.launch.compute import Group, Instance
from compgen.launch.jobs import Job
from compgen.launch.provision import Route
from compgen.launch.tpu_api import Tpu


def route(job: Job) -> Route:
    request = job.request
    if request.api == "tpu":
        return Tpu(job)
    return Group(job) if request.tpu and hardware.parse(request.tpu).vms > 1 else Instance(job)
