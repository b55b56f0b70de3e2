"""One run of a sweep: its command, whether it is done, and what the worker says of it."""

import contextlib
import functools
import logging
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

from etils import epath

from compgen import lookup
from compgen.config import configure, resuming
from compgen.config.settings import Config
from compgen.errors import UserError
from compgen.methods.method import Prepared
from compgen.records import ownership
from compgen.records.saved_run import SavedRun, flatten
from compgen.reports import names
from compgen.runs import loading
from compgen.runs.opening import OpenRun, open_run
from compgen.runs.recording import status
from compgen.runs.setup.data import read_data
from compgen.runs.setup.given import Given
from compgen.runs.systems import sources
from compgen.runs.systems.system import Started, System
from compgen.training import cluster
from compgen.training.hosts import is_leader

logger = logging.getLogger(__name__)

_MODEL = ("Run.model", "Model.weights", "Model.tokenizer")


def hosts() -> int:
    """Asking JAX would take the accelerator from the runs."""
    return cluster.find().count


def sweep_folder(out: str | os.PathLike[str]) -> epath.Path:
    folder = SavedRun(out)
    if folder.started:
        raise UserError(f"{folder.path} holds a single run. Give these runs a folder of their own.")
    ownership.check_page(folder.path / "report.html")
    return folder.path


def begun_runs(out: epath.Path, *patterns: str) -> list[SavedRun]:
    """Returns the runs that have a record, in folders that match. A damaged one fails alone."""
    found = []
    for path in sorted(path for pattern in patterns for path in out.glob(f"{pattern}/config.json")):
        with contextlib.suppress(UserError):
            (run := SavedRun(path.parent)).read_config()
            found.append(run)
    return found


def nearest(folder: SavedRun, begun: Sequence[SavedRun]) -> SavedRun | None:
    """Returns the run whose path is most like the folder's. Its last parts count for most."""

    def likeness(run: SavedRun) -> list[bool]:
        pairs = zip(folder.path.parts[-2::-1], run.path.parts[-2::-1], strict=False)
        return [ours == theirs for ours, theirs in pairs][:3]

    return max(begun, key=likeness, default=None)


class Failure(NamedTuple):
    # Only divergence is a result. After a crash, the worker or its devices may be unusable.
    kind: Literal["diverged", "refused", "failed", "crashed"]
    message: str


class Ended(NamedTuple):
    name: str
    failure: Failure | None


class Logged(NamedTuple):
    name: str  # Of the job that it concerns, if it concerns only one.
    level: int
    text: str


class Stepped(NamedTuple):
    title: str
    done: int
    total: int
    notes: Sequence[str]


@dataclass(frozen=True)
class Job:
    name: str
    folder: SavedRun
    gin_files: Sequence[str]
    bindings: Sequence[str]
    search_paths: Sequence[str]
    # Until it has begun, it takes our defaults as this run of the same sweep had them.
    precedent: SavedRun | None = None
    rank: int = 0  # Jobs of different ranks never train together.

    @functools.cached_property
    def resumed(self) -> resuming.Resumed:
        today = configure.resolve(self.gin_files, self.bindings, self.search_paths)
        return resuming.resume(today, self.folder if self.folder.started else self.precedent)

    @property
    def config(self) -> Config:
        return self.resumed.config

    def conflicts(self) -> dict[str, str]:
        return resuming.conflicts(self.config, self.folder) if self.folder.started else {}

    def __getstate__(self) -> dict[str, Any]:
        """The worker reads the gin files itself, which imports the user's modules there too."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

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

        It downloads no weights. `cgen run` knows whether a changed run can go on or is refused.
        """
        lookup.parts(self.config.run.task)  # An unknown task is an error.
        if not self.folder.complete:
            return "unfinished" if self.folder.started else "new"
        return "finished" if self._is_current else "changed"

    def note_finished(self) -> None:
        vars(self)["_is_current"] = True

    @functools.cached_property
    def _is_current(self) -> bool:
        """Whether `cgen run` would find the folder complete."""
        try:
            run = self._open()
            return status.of(run, status.describe(run)) == "complete"
        except UserError:
            return False

    def _open(self) -> OpenRun:
        """If the model that the run began with is gone, its record stands in for it."""
        config, stored = self.config, self.folder.read_config()
        given = Given(open_model=functools.partial(sources.open_without_weights, self.folder))
        try:
            return open_run(config, given, loading.load)
        except UserError as error:
            now = flatten(config.settings())
            if self.conflicts() or any(stored.flat_settings[name] != now[name] for name in _MODEL):
                raise
            data = read_data(config)
            logger.warning("%s is finished, but can't be checked for changes. %s", self.name, error)
            system = System(Prepared(data.origin.method), {}, stored.model, lambda: Started(None))
            return OpenRun(config, given, data, system, config.evaluation.metrics, (), None)

    def scores(self) -> str:
        splits = self.folder.read_results()["splits"]
        return ", ".join(f"{name} {s[names.headline(s)]:.1f}" for name, s in splits.items())

    def error(self, failure: Failure) -> UserError:
        return UserError(
            f"{failure.message} To run it alone: {shlex.join(['cgen', *self.arguments])}"
        )

    def drop_weights(self) -> None:
        if is_leader():
            for number in range(self.config.run.ensemble):
                self.folder.member(number).checkpoints.rmtree(missing_ok=True)


def refuse_conflicts(out: epath.Path, conflicts: Mapping[str, Mapping[str, str]]) -> None:
    """`conflicts` are each job's, by name. Or the new runs would have other settings than these."""
    if names := [name for name, found in conflicts.items() if found]:
        others = f" and {len(names) - 1} more" * (len(names) > 1)
        raise UserError(
            f"{out} holds runs with other settings: {'; '.join(conflicts[names[0]].values())}.\n"
            f"Undo that, choose another --out, or delete {names[0]}{others}."
        )


def kept(jobs: Iterable[Job]) -> dict[str, Any]:
    """Returns the recorded settings that these go on with, where a new run would have others."""
    return {name: value for job in jobs for name, value in job.resumed.kept.items()}
