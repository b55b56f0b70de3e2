"""`cgen run --seeds N`: one run's settings with several seeds, as a sweep."""

import os
from collections.abc import Sequence

from compgen.config import configure, resuming
from compgen.errors import UserError
from compgen.records.saved_run import SavedRun
from compgen.sweeps import jobs
from compgen.sweeps.jobs import Job
from compgen.sweeps.runner import running


def seed_jobs(
    gin_files: Sequence[str], bindings: Sequence[str], search_paths: Sequence[str]
) -> list[Job]:
    """Returns a job for each of `Run.seeds` seeds, from `Run.seed` up."""
    run = configure.resolve(gin_files, bindings, search_paths).run
    if not run.out:
        raise UserError("No folder is named for the runs. Give one with --out.")
    out, found = jobs.sweep_folder(run.out), []
    precedent = next(iter(jobs.begun_runs(out, "seed*")), None)
    for seed in range(run.seed, run.seed + (run.seeds or 1)):
        folder = SavedRun(out / f"seed{seed}")
        own = {"Run.seed": seed, "Run.seeds": None, "Run.out": os.fspath(folder.path)}
        given = [*bindings, *configure.to_bindings(own)]
        found.append(Job(f"seed{seed}", folder, gin_files, given, search_paths, precedent))
    jobs.refuse_conflicts(out, {job.name: job.conflicts() for job in found})
    resuming.say(out, jobs.kept(found))
    return found


def run_seeds(
    gin_files: Sequence[str], bindings: Sequence[str], search_paths: Sequence[str]
) -> tuple[list[Job], dict[str, UserError]]:
    """Runs every seed. Returns those that finished, and the errors."""
    found = seed_jobs(gin_files, bindings, search_paths)
    settled = {job.name for job in found if job.state() == "finished"}
    sweep = configure.read_sweep(gin_files, bindings, search_paths)
    with running(sweep.group_size, sweep.workers) as runner:
        failures = runner.finish("seeds", found, settled, keep_weights=True)
    if len(failures) == len(found) and all(each.kind == "refused" for each in failures.values()):
        raise UserError(failures[found[0].name].message)
    errors = {job.name: job.error(failures[job.name]) for job in found if job.name in failures}
    return [job for job in found if job.name not in errors], errors
