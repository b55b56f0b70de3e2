"""Runs a study's cells one after another, choosing learning rates first. docs/sweeps.md."""

import functools
import logging
import os
from collections.abc import Sequence

from compgen import lookup
from compgen.benchmarks import registry
from compgen.errors import UserError
from compgen.experiments.config import configure
from compgen.experiments.sweeps import jobs
from compgen.experiments.sweeps.grid import Cell, Grid
from compgen.experiments.sweeps.jobs import Job, JobFailed
from compgen.methods.table import METHODS
from compgen.records import files
from compgen.records.saved_run import SavedRun

logger = logging.getLogger(__name__)

# Reports pass over a folder that starts with an underscore.
_SEARCH = "_search"


class Sweeper:
    def __init__(
        self,
        gin_files: Sequence[str],
        bindings: Sequence[str],
        search_paths: Sequence[str],
        out: str | os.PathLike[str],
    ) -> None:
        self._gin_files, self._bindings, self._search_paths = gin_files, bindings, search_paths
        self.out = files.locate(out)
        if SavedRun(out).started:
            raise UserError(f"{self.out} holds a single run. Give the sweep a folder of its own.")
        self.grid = Grid(configure.read_sweep(gin_files, bindings, search_paths))
        self._numbers = {cell.name: index for index, cell in enumerate(self.grid.cells)}
        for source in filter(None, map(self.grid.searched_by, self.grid.cells)):
            for name in self._trial_names(source).values():
                self._numbers.setdefault(name, len(self._numbers))
        self._failed_searches: dict[Cell, UserError] = {}
        self.job = functools.cache(self._job)  # Each keeps the configuration that it has read.
        known = {
            "task": registry.names(),
            "model": configure.short_names(search_paths),
            "method": list(METHODS),
        }
        for term in dict.fromkeys(self.grid.stray_terms(known)):
            logger.warning("Nothing in the sweep matches %s. Is it misspelt?", term)

    def shard(self, index: int, count: int) -> list[Cell]:
        """Cells that share a search stay together, so that no shard waits for another."""
        units: dict[Cell, int] = {}
        return [
            cell
            for cell in self.grid.cells
            if units.setdefault(self.grid.searched_by(cell) or cell, len(units) + 1) % count
            == index % count
        ]

    def _job(self, cell: Cell, rate: float | None = None, *, trial: bool = False) -> Job:
        name = self._trial_names(cell)[rate] if trial and rate is not None else cell.name
        folder = SavedRun(self.out / name)
        own = self.grid.bindings(cell)
        fixed: dict[str, object] = {
            "Run.task": cell.task,
            "Run.model": cell.model,
            "Run.method": cell.method,
            "Run.seed": cell.seed,
            "Run.out": os.fspath(folder.path),
        }
        if rate is not None:
            fixed["Optimizer.learning_rate"] = rate
        if trial:  # A trial never sees a test set.
            fixed["Evaluation.splits"] = [self.job(cell).config.validation.split]
        gin_files = [text for text in own if text.endswith(".gin") and "=" not in text]
        bindings = [text for text in own if text not in gin_files]
        return Job(
            name,
            self._numbers.get(name, 0),
            folder,
            [*self._gin_files, *gin_files],
            [*bindings, *self._bindings, *configure.to_bindings(fixed)],
            self._search_paths,
        )

    def _trial_names(self, source: Cell) -> dict[float, str]:
        rates = self.grid.sweep.learning_rates[source.method]
        return {rate: f"{_SEARCH}/{source.group}/rate{rate!r}" for rate in rates}

    def trials(self, source: Cell) -> dict[float, Job]:
        """The search on `source`, by learning rate."""
        split = self.job(source).config.validation.split
        benchmark = lookup.find(source.task)
        if split.startswith("test") or (split in benchmark.scored_splits and split != "validation"):
            raise UserError(f"Validation.split is {split}, and a test set may select nothing.")
        if split not in benchmark.splits:
            raise UserError(
                f"{source.task} has no {split} split to choose a learning rate on. "
                "Name another task's search in Sweep.search_on."
            )
        return {rate: self.job(source, rate, trial=True) for rate in self._trial_names(source)}

    def chosen_rate(self, source: Cell) -> float | None:
        """The rate that the search found, if it has ended and nothing in it has changed since."""
        path, trials = self.out / _SEARCH / source.group / "choice.json", self.trials(source)
        if not path.exists():
            return None
        choice = files.read_json(path)
        scores = dict(map(tuple, choice["scores"]))
        holds = scores.keys() == trials.keys() and all(
            scores[rate] is None or job.state() == "finished" for rate, job in trials.items()
        )
        return choice["learning_rate"] if holds else None

    def _search(self, source: Cell) -> float:
        scores: dict[float, float | None] = {}
        validation = self.job(source).config.validation
        for rate, job in self.trials(source).items():
            try:
                self._finish(job, keep_weights=False)
                summaries = job.folder.read_results()["splits"].values()
                scores[rate] = sum(map(validation.value, summaries)) / len(summaries)
            except JobFailed as error:
                # A rate that diverges has lost. One that was refused or killed was never tried.
                if error.status != 1 or jobs.hosts() > 1:
                    raise
                logger.warning("The learning rate %g is out of the search. %s", rate, error)
                scores[rate] = None
        tried = {rate: score for rate, score in scores.items() if score is not None}
        if not tried:
            raise UserError(f"Every trial of the search on {source.group} failed.")
        # A tie goes to the rate listed first.
        best = max(tried, key=lambda rate: validation.sign * tried[rate])
        logger.info("Chose the learning rate %g on %s: %.4g.", best, source.group, tried[best])
        if jobs.is_leader():
            choice = {"format": 1, "learning_rate": best, "scores": list(scores.items())}
            files.write_json(self.out / _SEARCH / source.group / "choice.json", choice)
        return best

    def _finish(self, job: Job, keep_weights: bool) -> None:
        if job.state() != "finished":
            logger.info("Running %s", job.name)
            job.run()
        if not keep_weights:
            job.drop_weights()

    def state(self, cell: Cell) -> str:
        """As `Job.state`. A mistake in the cell's settings is an error."""
        source = self.grid.searched_by(cell)
        rate = self.chosen_rate(source) if source else None
        state = self.job(cell, rate).state()
        return "changed" if source and rate is None and state == "finished" else state

    def finish(self, cell: Cell) -> None:
        """Does whatever the cell still needs, or raises the reason why it can't."""
        rate = None
        if source := self.grid.searched_by(cell):
            if source in self._failed_searches:
                raise self._failed_searches[source]
            try:
                rate = self.chosen_rate(source) or self._search(source)
            except UserError as error:
                self._failed_searches[source] = error
                raise
        self._finish(self.job(cell, rate), self.grid.sweep.keep_weights)
