"""What follows every ending: stop the program, fetch its output, delete the slice."""

import logging
import shlex
import shutil
import time
from pathlib import Path

from compgen.launch import interrupts, pace, results
from compgen.launch.gcloud import GcloudError
from compgen.launch.jobs import Job
from compgen.launch.logs import Logs
from compgen.launch.provision import Condition, Undeletable
from compgen.launch.remote import Workers
from compgen.launch.routes import route

log = logging.getLogger(__name__)


def wind_down(job: Job, logs: Logs, keep: bool, doubt: bool = False) -> None:
    """Can be repeated. Raises OSError if a TPU is left, or a finished job's results are not here.

    Call it inside `interrupts.held`.
    """
    trouble = None
    try:
        with interrupts.allowed():
            _leave_vms(job, logs)
    except KeyboardInterrupt:
        trouble = "interrupted"
    except OSError as error:
        trouble = str(error)
    finally:
        if job.holds_tpu and not keep:
            log.info("Deleting %s. Ctrl-C is ignored until it is gone.", job.node)
            delete(job, doubt)
    shutil.rmtree(job.upload, ignore_errors=True)
    logs.finish(job)
    if job.holds_tpu:
        log.warning("%s is kept, and costs money until `cgen job stop %s`.", job.node, job.name)
    if job.bucket and job.has_output and not job.fetched:
        try:
            with interrupts.allowed():
                _fetch(job)
        except OSError as error:
            trouble = str(error)
    if job.has_output and not job.fetched:
        there = job.bucket or job.holds_tpu or job.request.existing
        cure = f"Try `cgen job fetch {job.name}`." if there else "It is gone with the TPU."
        message = f"The output was not fetched: {trouble or 'the TPU is not ready'}\n{cure}"
        if job.state == "finished" and (trouble or there):
            raise OSError(message)
        log.warning("%s", message)
    elif trouble and job.request.existing:
        log.warning("The program may still be running on %s: %s", job.node, trouble)


def _leave_vms(job: Job, logs: Logs) -> None:
    if not job.vms or not (job.holds_tpu or job.request.existing):
        return
    for remaining in reversed(range(pace.TRIES)):
        try:
            if route(job).inspect().condition is not Condition.READY:
                return
            break
        except GcloudError:
            if not remaining:
                raise
            time.sleep(pace.POLL_SECONDS)
    try:
        if job.state != "finished":
            # After a failure the other hosts hang in a collective, and have nothing to save.
            saving = job.has_output and job.state != "failed"
            if saving:
                log.info("Letting the program save. Ctrl-C skips this.")
            Workers(job).stop(pace.SAVE_SECONDS if saving else 0)
        logs.poll(job)
    except GcloudError:
        if job.request.existing and job.has_output:
            raise
    if job.has_output and not job.bucket and not job.fetched:
        _fetch(job)


def _fetch(job: Job) -> None:
    for remaining in reversed(range(pace.TRIES)):
        try:
            found = results.fetch(job, Path(job.results))
            break
        except GcloudError:
            if not remaining:
                raise
            time.sleep(pace.POLL_SECONDS)
    job.fetched = True
    job.save()
    if found:
        log.info("The output is in %s.", job.results)


def delete(job: Job, doubt: bool = False) -> None:
    """Returns once the API says that the slice is gone.

    `doubt`: a request to create it was cut off, and may yet arrive.
    """
    tpu, faults, reason = route(job), 0, "It is still there."
    for _ in range(pace.DELETION_POLLS):
        try:
            if not tpu.delete_step():
                continue
            if not doubt:
                job.holds_tpu = False
                job.save()
                return
            doubt = False
        except GcloudError as error:
            reason = str(error)
            faults += not isinstance(error, Undeletable) or "PERMISSION_DENIED" in reason
            if faults >= pace.TRIES:
                break
        time.sleep(pace.POLL_SECONDS)
    by_hand = "; ".join(map(shlex.join, tpu.delete_commands()))
    raise OSError(
        f"{job.node} COULD NOT BE DELETED, and may cost money. {reason}\n"
        f"Run `cgen job stop {job.name}`, or: {by_hand}"
    )
