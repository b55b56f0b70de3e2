"""Runs a study: first the searches for learning rates, and then its cells. docs/runs.md."""

import functools
import logging
import os
from collections.abc import Mapping, Sequence

from compgen import lookup
from compgen.benchmarks import registry
from compgen.config import configure, resuming
from compgen.errors import UserError
from compgen.methods.table import METHODS
from compgen.records import files
from compgen.records.saved_run import SavedRun
from compgen.runs.systems.network import start_devices
from compgen.sweeps import groups, jobs, stored_grid
from compgen.sweeps.grid import Cell, Grid
from compgen.sweeps.jobs import Failure, Job
from compgen.sweeps.runner import Runner, running
from compgen.training.hosts import is_leader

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
        self.out = jobs.sweep_folder(out)
        self._begun = jobs.begun_runs(self.out, "*/*/*/seed*", f"{_SEARCH}/*/*/*/rate*")
        self._study = configure.parse(gin_files, bindings, search_paths)
        self._kept = stored_grid.kept(self._study, self.out, self._begun)
        self.grid = Grid(stored_grid.read(self._study, self._kept))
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
            folder,
            [*self._gin_files, *gin_files],
            [*bindings, *self._bindings, *configure.to_bindings(fixed)],
            self._search_paths,
            jobs.nearest(folder, self._begun),
            0 if trial else self.grid.rank(cell),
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

    def _choose(self, source: Cell, failures: Mapping[str, Failure]) -> float:
        """A rate that diverges has lost. One that failed in another way was never tried."""
        scores: dict[float, float | None] = {}
        validation = self.job(source).config.validation
        for rate, job in self.trials(source).items():
            if failure := failures.get(job.name):
                if failure.kind != "diverged":
                    raise job.error(failure)
                logger.warning("The learning rate %g diverged, and is out of the search.", rate)
                scores[rate] = None
            else:
                summaries = job.folder.read_results()["splits"].values()
                scores[rate] = sum(map(validation.value, summaries)) / len(summaries)
        tried = {rate: score for rate, score in scores.items() if score is not None}
        if not tried:
            raise UserError(f"Every trial of the search on {source.group} diverged.")
        # A tie goes to the rate listed first.
        best = max(tried, key=lambda rate: validation.sign * tried[rate])
        logger.info("Chose the learning rate %g on %s: %.4g.", best, source.group, tried[best])
        if is_leader():
            choice = {"format": 1, "learning_rate": best, "scores": list(scores.items())}
            files.write_json(self.out / _SEARCH / source.group / "choice.json", choice)
        return best

    def _searches(self, cells: Sequence[Cell]) -> list[Cell]:
        return list(dict.fromkeys(filter(None, map(self.grid.searched_by, cells))))

    def _search(self, runner: Runner, sources: Sequence[Cell]) -> dict[Cell, float | UserError]:
        """Returns each search's rate, or why it has none. The trials of all share groups."""
        known = {source: self.chosen_rate(source) for source in sources}
        trials = {job.name: (job, s) for s in sources for job in self.trials(s).values()}
        settled = [
            name
            for name, (job, source) in trials.items()
            if known[source] is not None or job.state() == "finished"
        ]
        every = [job for job, _ in trials.values()]
        failures = runner.finish("trials", every, settled, keep_weights=False)
        rates: dict[Cell, float | UserError] = {}
        for source, rate in known.items():
            try:
                rates[source] = self._choose(source, failures) if rate is None else rate
            except UserError as error:
                rates[source] = error
        return rates

    def state(self, cell: Cell) -> str:
        """As `Job.state`. A mistake in the cell's settings is an error."""
        if self.job(cell).config.run.seeds:
            raise UserError("Run.seeds is for `cgen run`. A sweep takes a list, as Sweep.seeds.")
        source = self.grid.searched_by(cell)
        rate = self.chosen_rate(source) if source else None
        state = self.job(cell, rate).state()
        return "changed" if source and rate is None and state == "finished" else state

    def plan(self, cells: Sequence[Cell]) -> list[list[str]]:
        """Returns the groups of the trials and of the cells, by name. It takes the devices."""
        start_devices()
        trials = [job for source in self._searches(cells) for job in self.trials(source).values()]
        sweep, phases = self.grid.sweep, (trials, list(map(self.job, cells)))
        plans = (groups.plan(x, sweep.group_size, sweep.workers, weighs=False) for x in phases)
        return [group for plan in plans for group in plan.groups]

    def _begin(self, cells: Sequence[Cell]) -> None:
        """Refuses a study that was edited so that runs which have begun are not its own."""
        trials = [job for source in self._searches(cells) for job in self.trials(source).values()]
        conflicts = {job.name: job.conflicts() for job in (*trials, *map(self.job, cells))}
        kept = jobs.kept([*trials, *map(self.job, cells)])
        for cell in filter(self.grid.searched_by, cells):  # Its search decides the rate.
            conflicts[cell.name].pop("Optimizer.learning_rate", None)
        jobs.refuse_conflicts(self.out, conflicts)
        resuming.say(self.out, {f"Sweep.{name}": x for name, x in self._kept.items()} | kept)
        if jobs.is_leader():
            stored_grid.write(self._study, self.grid.sweep, self.out)

    def finish(self, cells: Sequence[Cell]) -> dict[Cell, UserError]:
        """Does whatever the cells still need, and returns why for those that did not finish."""
        self._begin(cells)
        sweep, errors, ready = self.grid.sweep, {}, {}
        with running(sweep.group_size, sweep.workers) as runner:
            rates = self._search(runner, self._searches(cells))
            for cell in cells:
                rate = rates[source] if (source := self.grid.searched_by(cell)) else None
                if isinstance(rate, UserError):
                    errors[cell] = rate
                else:
                    ready[cell] = self.job(cell, rate)
            settled = {job.name for job in ready.values() if job.state() == "finished"}
            every = list(ready.values())
            failures = runner.finish("cells", every, settled, keep_weights=sweep.keep_weights)
        failed = {cell: job for cell, job in ready.items() if job.name in failures}
        return errors | {cell: job.error(failures[job.name]) for cell, job in failed.items()}
