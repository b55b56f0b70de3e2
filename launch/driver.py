"""The life of a job: get a slice, start, watch, restart if it was the slice's fault, clean up."""

import contextlib
import logging
import shlex
import sys
import time
from collections.abc import Sequence

from compgen.errors import UserError
from compgen.launch import cleanup, interrupts, pace
from compgen.launch.gcloud import GcloudError
from compgen.launch.jobs import Job
from compgen.launch.logs import Logs
from compgen.launch.provision import Condition, Refusal, Sighting, refusal
from compgen.launch.remote import Workers
from compgen.launch.routes import route

log = logging.getLogger(__name__)


# Saved after SIGTERM; ended by it before it could save; ended with no status, as in a reboot.
_DISRUPTED = {"75", "143", "dead", "new"}


class Ending(Exception):
    def __init__(self, state: str, status: int, why: str) -> None:
        self.state, self.status, self.why = state, status, why


class _Disruption(Exception):
    """The program ended through no fault of its own."""

    def __init__(self, why: str, lost: bool) -> None:
        self.why, self.lost = why, lost


class _OutOfTouch(Exception):
    """The API has not answered for hours. The job may be well, so it is left as it is."""


def outcome(states: Sequence[str | None]) -> Ending | None:
    """How the program ended by itself, if it has."""
    if None in states or _DISRUPTED.intersection(states):
        return None
    if all(state == "0" for state in states):
        return Ending("finished", 0, "Finished.")
    failed = [(w, int(s)) for w, s in enumerate(states) if s and s.isdigit() and s != "0"]
    if not failed:
        return None
    # The other hosts abort (134) when one has left, which explains nothing.
    worker, status = min(failed, key=lambda pair: (pair[1] != 2, pair[1] == 134))
    return Ending("failed", status, f"The program failed with status {status} on worker {worker}.")


class Driver:
    """The caller holds the job's lock."""

    def __init__(self, job: Job) -> None:
        self.job, self.request = job, job.request
        self.tpu, self.workers = route(job), Workers(job)
        self.logs = Logs(sys.stderr, keep=True)
        self._creating, self._internal_errors = False, 0
        self._last_news = ""

    def drive(self, detach: bool = False) -> int:
        """Takes the job to its end, from wherever it is, and returns the exit status."""
        job, ending = self.job, None
        with interrupts.held():
            try:
                with interrupts.allowed():
                    self.logs.replay(job)
                    self._run(detach)
                return 0
            except _OutOfTouch as error:
                log.warning("%s", error)
                return 1
            except Ending as error:
                ending = error
            except KeyboardInterrupt:
                ending = Ending("stopped", 130, "Interrupted.")
            except BaseException as error:
                ending = Ending("failed", 2 if isinstance(error, UserError) else 1, "")
                raise
            finally:
                if ending:
                    asked = job.stop_request.exists() and job.stop_request.read_text() == "keep"
                    self._close(ending, keep=self.request.keep or asked)
        return ending.status

    def stop(self, keep: bool) -> None:
        """Ends the job if it has not ended, and deletes its slice unless `keep`."""
        job = self.job
        self.logs.replay(job, show=False)
        with interrupts.held():
            if job.ended:
                cleanup.wind_down(job, self.logs, keep)
                return
            ending = Ending("stopped", 130, "Stopping.")
            with interrupts.allowed():
                if job.state == "running" and self.tpu.inspect().condition is Condition.READY:
                    ending = outcome([report.state for report in self.workers.poll()]) or ending
            self._close(ending, keep)

    def _close(self, ending: Ending, keep: bool) -> None:
        job = self.job
        job.has_output = job.state == "running" or job.attempt > 0
        job.state, job.status = ending.state, ending.status
        with contextlib.suppress(OSError):  # A full disk must not stop the clean-up.
            job.save()
        if ending.why:
            log.info("%s", ending.why)
        cleanup.wind_down(job, self.logs, keep, doubt=self._creating)

    def _run(self, detach: bool) -> None:
        job = self.job
        while True:
            try:
                if job.state == "starting":
                    self._start()
                if detach:
                    return
                self._watch()
            except _Disruption as disruption:
                self._recover(disruption)

    def _start(self) -> None:
        job, ready, self._internal_errors = self.job, self._acquire(), 0
        job.vms, job.instances = len(hosts := ready.hosts), list(ready.instances)
        job.save()
        self._news(f"Installing on {job.node} ({job.vms} VM{'s' * (job.vms > 1)}).")
        try:
            self.workers.install(hosts)
            self._check_limits()
            self.workers.start()
        except GcloudError:
            sighting = self._inspect()
            if sighting.gone:
                raise _Disruption(f"The TPU is {sighting.detail}.", lost=True) from None
            raise
        job.state = "running"
        job.save()
        self._news(f"Started: cgen {shlex.join(job.words)}")

    def _acquire(self) -> Sighting:
        job, deadline = self.job, time.time() + self.request.wait
        # At first a mistake in the login or the project is likelier than a passing fault.
        sighting = self._inspect() if job.slices or job.attempt else self.tpu.inspect()
        while sighting.condition is not Condition.READY:
            if sighting.condition is Condition.FOREIGN:
                raise UserError(f"There is already a TPU {job.node}. Use another --name.")
            if sighting.condition is Condition.REFUSED:
                if not self._may_ask_again(sighting.detail):
                    raise Ending("failed", 1, f"The request {sighting.detail}")
                self._pause(pace.CAPACITY_POLLS)
            elif sighting.condition is Condition.ABSENT and not self.request.existing:
                if self._create():
                    sighting = self._inspect()
                    if sighting.condition is not Condition.ABSENT:
                        continue
                self._pause(pace.CAPACITY_POLLS)
            elif sighting.gone:
                raise _Disruption(f"The TPU is {sighting.detail}.", lost=True)
            else:
                self._news(f"Waiting for {job.node}: {sighting.detail}.")
                self._pause()
            sighting = self._inspect()
            if sighting.condition is not Condition.READY and time.time() > deadline:
                raise Ending("timed out", 124, "No TPU came in the time that --wait allows.")
        return sighting

    def _create(self) -> bool:
        job = self.job
        job.holds_tpu = True
        job.slices += 1
        job.save()
        if not self._last_news.startswith(Refusal.NO_CAPACITY.value):
            self._news(f"Creating {job.node}, a {self.request.tpu} in {self.request.zone}.")
        self._creating = True
        try:
            self.tpu.create()
        except GcloudError as error:
            if not self._may_ask_again(str(error)):
                raise
            return False
        self._creating = False
        return True

    def _may_ask_again(self, said: str) -> bool:
        """If so, it deletes whatever the failed request has left under our name."""
        why = refusal(said)
        self._internal_errors += why is Refusal.INTERNAL
        if why is Refusal.LASTING or self._internal_errors > pace.INTERNAL_TRIES:
            return False
        self._news(f"{why.value}. Trying again until --wait is over.")
        cleanup.delete(self.job)
        self._creating = False
        return True

    def _watch(self) -> None:
        silent, unready, suspected = 0, 0, False
        while True:
            sighting = self._inspect()
            unready = 0 if sighting.condition is Condition.READY else unready + 1
            if sighting.gone or unready > pace.UNREADY_POLLS:
                raise _Disruption(f"The TPU is {sighting.detail}.", lost=True)
            if sighting.condition is Condition.READY:
                states = [report.state for report in self.logs.poll(self.job)]
                silent = silent + 1 if None in states else 0
                if _DISRUPTED.intersection(states):
                    raise _Disruption("The program was told to stop, or its VM restarted.", False)
                if silent >= pace.SILENT_POLLS:
                    raise _Disruption(f"Worker {states.index(None)} does not answer.", lost=True)
                # A host also fails when its peer is preempted, and the API can be slow to say so.
                # So a failure counts only when seen twice, with all VMs answering.
                ending = outcome(states)
                if ending and (suspected or ending.status == 0):
                    raise ending
                suspected = ending is not None
            else:
                self._news(f"The TPU is {sighting.detail}.")
            self._pause()

    def _recover(self, disruption: _Disruption) -> None:
        job, why = self.job, disruption.why
        self._check_limits()
        if disruption.lost and self.request.existing:
            raise Ending("failed", 1, f"{why} This job did not make it, and cannot make another.")
        if job.attempt >= self.request.restarts:
            raise Ending("failed", 1, f"{why} Giving up after {job.attempt} restarts (--restarts).")
        self._news(f"{why} Restarting ({job.attempt + 1} of at most {self.request.restarts}).")
        if disruption.lost:
            if not job.bucket:
                log.warning("Its output was on the VM, so its progress is lost. Use a gs:// --out.")
            cleanup.delete(job)
        else:
            with contextlib.suppress(GcloudError):
                self.workers.stop(pace.SAVE_SECONDS)
        job.state, job.attempt = "starting", job.attempt + 1
        job.save()

    def _inspect(self) -> Sighting:
        """Waits out a broken network or an expired login: neither means that the TPU is lost."""
        for _ in range(pace.BLIND_POLLS):
            try:
                return self.tpu.inspect()
            except GcloudError as error:
                self._news(f"Cannot see the TPU, and will keep trying. {error}")
                self._pause()
        name = self.job.name
        raise _OutOfTouch(
            f"The API has not answered for hours, so the job is left as it is, and its TPU may "
            f"cost money. Run `cgen job follow {name}` or `cgen job stop {name}`."
        )

    def _pause(self, polls: int = 1) -> None:
        for _ in range(polls):
            self._check_limits()
            time.sleep(pace.POLL_SECONDS)

    def _check_limits(self) -> None:
        if self.job.stop_request.exists():
            raise Ending("stopped", 130, "Stopped by `cgen job stop`.")
        if self.request.timeout and time.time() > self.job.launched + self.request.timeout:
            raise Ending("timed out", 124, "The time that --timeout allows is over.")

    def _news(self, message: str) -> None:
        if message != self._last_news:
            self._last_news = message
            log.info("%s", message)
