"""`--dry-run`: the launcher's own commands, as a shell script."""

import shlex
from pathlib import Path

from compgen.launch import results
from compgen.launch.jobs import Job
from compgen.launch.remote import Workers
from compgen.launch.routes import route


def commands(job: Job, upload: Path) -> str:
    """One attempt, with no recovery. It has no comments, which zsh rejects when pasted."""
    tpu, workers, request = route(job), Workers(job), job.request
    line, steps = tpu.shell_line, tpu.awaiting()
    if request.api == "compute":  # An instance runs before it takes SSH.
        steps.append(
            f"for _ in $(seq 30); do {line(tpu.ssh_command('true'))} && break; sleep 10; done"
        )
    steps.append(line(workers.put_command(upload, ".")))
    install = line(workers.ssh_command("install", "@HOSTS@"))
    steps.append(install.replace("@HOSTS@", "'\"$hosts\"'"))
    if request.secrets:
        # printf is built into the shell, so the values appear in no list of processes.
        path = upload.with_name("secrets")
        values = " ".join(f'"${name}"' for name in request.secrets)
        steps.append(f"(umask 077; printf '%s\\0' {values} > {shlex.quote(str(path))})")
        steps.append(line(workers.put_command(path, job.remote_folder)))
    steps.append(line(workers.ssh_command("start", 0)))
    steps.append(line(workers.ssh_command("wait", 0)))

    body = [f"{step} &&" for step in steps[:-1]] + steps[-1:]
    if request.secrets:
        body.append(line(["rm", "-f", str(upload.with_name("secrets"))]))
    body.append(line(["mkdir", "-p", job.results]))
    if job.bucket:
        body.append(line(results.download_command(job, Path(job.results))))
    else:
        body.append(f"{line(workers.get_command(upload.parent))} &&")
        body.append(line(["cp", "-R", f"{upload.parent}/out/.", job.results]))
    if request.existing:
        return "\n".join(body)
    if not request.keep:
        body += map(line, tpu.delete_commands())
    # If the name is taken, nothing else may run, least of all the deletion.
    creating = " && ".join(map(line, tpu.create_commands()))
    return "\n".join([f"if {creating}; then", *(f"  {step}" for step in body), "fi"])
