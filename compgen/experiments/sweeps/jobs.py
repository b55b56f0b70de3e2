"""One run of a sweep: its command, whether it is done, and running it in a process of its own."""

import contextlib
import functools
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from compgen import lookup
from compgen.errors import Interrupted, UserError
from compgen.experiments import identity
from compgen.experiments.config import configure
from compgen.experiments.config.settings import Config
from compgen.experiments.config.values import as_json
from compgen.records.saved_run import SavedRun, flatten
from compgen.training.signals import Signals

COMMAND = [sys.executable, "-m", "compgen"]
_STOPPED = {75: signal.SIGTERM, 130: signal.SIGINT}


def hosts() -> int:
    """Read from the environment: asking JAX would take the accelerator from the runs."""
    return int(os.environ.get("COMPGEN_NUM_PROCESSES") or 1)


def is_leader() -> bool:
    return hosts() == 1 or os.environ.get("COMPGEN_PROCESS_ID") == "0"


class JobFailed(UserError):
    def __init__(self, job: "Job", status: int) -> None:
        ending = f"exit status {status}" if status > 0 else f"signal {-status}"
        command = shlex.join(["cgen", *job.arguments])
        super().__init__(f"It ended with {ending}. To see why again: {command}")
        self.status = status


@dataclass(frozen=True)
class Job:
    name: str
    # The same on every host of a pod, and different for each job.
    number: int
    folder: SavedRun
    gin_files: Sequence[str]
    bindings: Sequence[str]
    search_paths: Sequence[str]

    @functools.cached_property
    def config(self) -> Config:
        return configure.resolve(self.gin_files, self.bindings, self.search_paths)

    @property
    def arguments(self) -> list[str]:
        """What follows `cgen`."""
        return [
            "run",
            *(f"--gin_file={name}" for name in self.gin_files),
            *(f"--gin_search_paths={path}" for path in self.search_paths),
            *(f"--gin_bindings={binding}" for binding in self.bindings),
        ]

    def state(self) -> str:
        """One of "new", "unfinished", "finished", and "changed": finished as something else.

        Loads no model. `cgen run` knows whether a changed run can go on or must be refused.
        """
        settings = as_json(self.config.settings())
        now = flatten(settings)
        for part in lookup.parts(self.config.run.task):  # An unknown task is an error.
            now |= part.benchmark.checksums()
        if not self.folder.complete:
            return "unfinished" if self.folder.started else "new"
        record, results = self.folder.read_config(), self.folder.read_results()
        then = identity.defaults() | record.flat_settings
        then |= results["provenance"]["data"]
        compared = (then.keys() & now.keys()) - set(identity.execution_settings(settings))
        return "finished" if all(then[key] == now[key] for key in compared) else "changed"

    def run(self) -> None:
        """On a signal, the run is stopped and given time to save before `Interrupted`."""
        environment = dict(os.environ)
        if hosts() > 1:  # Or a host that is ahead would join the coordinator of the last job.
            host, _, port = environment["COMPGEN_COORDINATOR"].rpartition(":")
            environment["COMPGEN_COORDINATOR"] = f"{host}:{int(port) + self.number % 1000}"
        signals = Signals()
        with (
            signals.deferring(),
            # A run's scores are progress here, so they go to stderr too.
            subprocess.Popen([*COMMAND, *self.arguments], stdout=2, env=environment) as process,
        ):
            while process.poll() is None and not signals.received:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
            # The run may have had the signal already, and a second Ctrl-C would not let it save.
            process.terminate()
            status = process.wait()
        if number := signals.received or _STOPPED.get(status):
            raise Interrupted(number, "The sweep is stopped")
        if status:
            raise JobFailed(self, status)

    def drop_weights(self) -> None:
        if is_leader():
            self.folder.checkpoints.rmtree(missing_ok=True)
