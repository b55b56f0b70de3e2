"""Bringing a job's output folder to this machine."""

import re
import shutil
import tempfile
from pathlib import Path

from compgen.errors import UserError
from compgen.launch import gcloud
from compgen.launch.jobs import Job
from compgen.launch.remote import Workers

_ORIGIN = ".fetched-from"


def download_command(job: Job, target: Path, checkpoints: bool = False) -> list[str]:
    assert job.bucket
    leave = [] if checkpoints else ["--exclude=(.*/)?checkpoints/.*"]
    words = [job.bucket, str(target), "--recursive", *leave, f"--project={job.request.project}"]
    return ["gcloud", "storage", "rsync", *words, "--quiet"]


def check_target(job: Job, target: Path) -> None:
    """Refuses to mix a copy of the output with another run. A local --out is the output itself."""
    if _is_copy(job, target) and target.is_dir() and any(target.glob("[!.]*")):
        origin = target / _ORIGIN
        if not origin.exists() or origin.read_text() != (job.bucket or job.id):
            raise UserError(f"{target} holds something else. Fetch the results to another folder.")


def _is_copy(job: Job, target: Path) -> bool:
    return bool(job.bucket) or target.absolute() != Path(job.results)


def fetch(job: Job, target: Path, checkpoints: bool = False) -> bool:
    """Whether there was anything. From a VM checkpoints always come: it has the only copy."""
    check_target(job, target)
    target.mkdir(parents=True, exist_ok=True)
    if _is_copy(job, target):
        (target / _ORIGIN).write_text(job.bucket or job.id)
    # Into a draft first, so that a broken copy does not pass for a finished run.
    with tempfile.TemporaryDirectory(dir=target, prefix=".fetching-") as name:
        draft = Path(name, "out")
        if job.bucket:
            draft.mkdir()
            command = download_command(job, draft, checkpoints)
        else:
            command = Workers(job).get_command(Path(name))
        try:
            gcloud.run(command, timeout=4 * 3600)
        except gcloud.GcloudError as error:
            if "Did not find existing container" not in str(error):  # Nothing was written.
                raise
        found = any(draft.iterdir())
        _localise(job, draft)
        _merge(draft, target)
    return found


def _localise(job: Job, folder: Path) -> None:
    """Makes records name this machine's data and models, and not their copies on the VM."""
    on_the_vm = re.compile(rb"(/[\w.@-]+)+/%s/files(?=/)" % job.remote_folder.encode())
    for name in ("config.json", "config.gin", "results.json"):
        for path in folder.rglob(name):
            path.write_bytes(on_the_vm.sub(b"", path.read_bytes()))


def _merge(source: Path, target: Path) -> None:
    """Moves `source` over `target`. The user's own files there are left alone."""
    target.mkdir(exist_ok=True)
    if (source / "config.json").exists():
        # It vouches for the files that are about to be replaced, so it goes first and comes last.
        (target / "results.json").unlink(missing_ok=True)
        if (source / "checkpoints").is_dir() and (target / "checkpoints").is_dir():
            shutil.rmtree(target / "checkpoints")
    for path in sorted(source.iterdir(), key=lambda path: path.name == "results.json"):
        if path.is_dir() and (target / path.name).is_dir():
            _merge(path, target / path.name)
        else:
            shutil.move(path, target / path.name)
