"""The runs of a diagnosis, and the decisions that must hold when it is resumed."""

import functools
import logging
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from compgen import lookup
from compgen.benchmarks.benchmark import Benchmark
from compgen.errors import UserError
from compgen.experiments import target_forms
from compgen.experiments.config import configure
from compgen.experiments.config.values import as_json
from compgen.experiments.diagnosis.plan import (
    LEVERS,
    TEST_ROWS,
    VALIDATION_ROWS,
    Costs,
    Plan,
    Speed,
)
from compgen.experiments.sweeps.jobs import Job
from compgen.experiments.sweeps.runner import Runner
from compgen.records import files, ownership
from compgen.records.saved_run import SavedRun
from compgen.report import names

logger = logging.getLogger(__name__)

FORMAT = 1
_STATE = "plan.json"
_TIMED_STEPS = 8
_SCORED = {"validation": VALIDATION_ROWS, "test": TEST_ROWS}

Sources = tuple[Sequence[str], Sequence[str], Sequence[str]]  # Gin files, bindings, search paths.


def open_state(folder: Path, asked: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses a folder that holds anything but this diagnosis."""
    asked, cure = as_json(asked), "Choose another --out."
    if not (folder / _STATE).exists():
        ownership.require_new(files.locate(folder), "a diagnosis")
        return {"format": FORMAT, "asked": asked}
    state = files.read_record(files.locate(folder / _STATE), FORMAT, {"asked": dict}, cure)
    if changed := [key for key, value in asked.items() if state["asked"].get(key) != value]:
        raise UserError(f"{folder} holds a diagnosis with other {' and '.join(changed)}. {cure}")
    return state


class Study:
    def __init__(
        self, folder: Path, state: dict[str, Any], sources: Sources, runner: Runner
    ) -> None:
        self.folder, self.state, self.sources, self._runner = folder, state, sources, runner
        self._train = configure.resolve(*sources).train
        self.task = functools.cache(self._task)
        self.left_out: list[str] = []
        self.finished: list[SavedRun] = []

    def keep(self, key: str, decide: Callable[[], Any]) -> Any:
        """Returns a decision, which is made only once."""
        path = files.locate(self.folder / _STATE)
        if key not in self.state:
            files.write_json(path, self.state)  # Before any other file, to mark the folder.
            self.state[key] = as_json(decide())
            files.write_json(path, self.state)
        return self.state[key]

    def plan(self, minutes: float, seeds: int | None) -> Plan:
        """Measures this machine's speed, and says what will be run."""
        made = self.state["data"]["splits"]
        sizes = {name: found["n"] for name, found in made["random"].items()}
        decoded = sum(min(sizes[name], most) for name, most in _SCORED.items())
        costs = Costs(
            Speed(*self.keep("speed", self._speed)), len(made), decoded, self._train.batch_size
        )
        usual = self._train.steps_for(sizes["train"])
        steps = self.keep(
            "steps", lambda: self._train.steps or costs.steps_within(minutes, seeds, usual)
        )
        levers = [
            name for name in LEVERS if name != "flat" or self.keep("flat", self._is_flat_short)
        ]
        plan = costs.plan(minutes, seeds, steps, levers)
        tried = [
            f"{LEVERS[name].flags} ({names.count(n, 'seed')})" for name, n in plan.levers.items()
        ]
        logger.info(
            "The plan, for about %.0f minutes at %.0f examples a second:\n"
            "  the splits %s, each with %s training rows, %s and %s;\n"
            "  where the gap is widest, %s.",
            *(plan.minutes, costs.speed.examples_per_second, ", ".join(made)),
            *(f"{sizes['train']:,}", names.count(plan.seeds, "seed"), names.count(steps, "step")),
            ", ".join(tried) or "no lever",
        )
        if steps < usual:
            self.left_out.append(f"Each run takes {steps:,} steps, where the usual are {usual:,}.")
        for text in (*self.state["data"]["notes"], *self.left_out, *plan.left_out):
            logger.info("  %s", text)
        if plan.minutes > minutes:
            logger.warning("Even the smallest diagnosis needs more than %g minutes here.", minutes)
        return plan

    def train_splits(self, seeds: int) -> dict[str, list[SavedRun]]:
        settings = {"Train.steps": self.state["steps"]}
        jobs = {
            kind: [self._job(kind, "plain", seed, settings) for seed in range(seeds)]
            for kind in self.state["data"]["splits"]
        }
        return self._finish("splits", jobs, keep_weights=True)

    def try_levers(self, kind: str, seeds: Mapping[str, int]) -> dict[str, list[SavedRun]]:
        jobs = {
            name: [self._job(kind, name, n, self._lever(kind, name, n)) for n in range(count)]
            for name, count in seeds.items()
        }
        return self._finish("levers", jobs, keep_weights=False)

    def drop_weights(self, runs: Mapping[str, Sequence[SavedRun]], *, but: str | None) -> None:
        """A lever that trains nothing needs the plain runs of its split."""
        for run in (run for kind, own in runs.items() if kind != but for run in own):
            run.checkpoints.rmtree(missing_ok=True)

    def _task(self, kind: str) -> Benchmark:
        return lookup.find(self.folder / "splits" / kind)

    def _is_flat_short(self) -> bool:
        task = self.task("random")
        return target_forms.weigh_flat(task, task.examples("train"))[0] is not None

    def _lever(self, kind: str, name: str, seed: int) -> dict[str, Any]:
        lever = LEVERS[name]
        if not lever.training:
            plain = os.fspath(self._path(kind, "plain", seed))
            return {**lever.bindings, "Run.method": "none", "Run.model": plain}
        batch = self._job(kind, name, seed, lever.bindings).config.train.batch_size
        examples = lever.training * self.state["steps"] * self._train.batch_size
        return {**lever.bindings, "Train.steps": math.ceil(examples / batch)}

    def _path(self, kind: str, name: str, seed: int) -> Path:
        return self.folder / "runs" / kind / name / f"seed{seed}"

    def _job(self, kind: str, name: str, seed: int, settings: Mapping[str, Any]) -> Job:
        gin_files, bindings, search_paths = self.sources
        path = self._path(kind, name, seed)
        own = {
            "Run.task": self.folder / "splits" / kind,
            "Run.out": path,
            "Run.seed": seed,
            "Validation.every": 0,
            "Validation.limit": VALIDATION_ROWS,
            "Evaluation.splits": list(_SCORED),
            "Evaluation.limit": _SCORED,
            **settings,
        }
        given = [*bindings, *configure.to_bindings(own)]
        return Job(f"{kind}/{name}/seed{seed}", SavedRun(path), gin_files, given, search_paths)

    def _speed(self) -> Speed:
        brief = {"Evaluation.splits": ["validation"], "Evaluation.limit": 1}
        brief |= {"Evaluation.max_output_tokens": 4, "Train.steps": _TIMED_STEPS}
        job = self._job("random", "_timing", 0, brief)
        logger.info("Timing a few steps.")
        quiet = logging.root.manager.disable
        logging.disable(logging.WARNING)  # So brief a run has much to warn of.
        try:
            failures = self._runner.finish("timing", [job], (), keep_weights=False)
        finally:
            logging.disable(quiet)
        if failures:
            raise UserError(failures[job.name].message)
        train: Any = job.folder.read_results()["train"]
        return Speed(train["examples_per_second"], train["compile_seconds"])

    def _finish(
        self, title: str, jobs: Mapping[str, Sequence[Job]], *, keep_weights: bool
    ) -> dict[str, list[SavedRun]]:
        """Returns the runs that finished. The others are named as left out."""
        every = [job for own in jobs.values() for job in own]
        settled = {job.name for job in every if job.state() == "finished"}
        failures = self._runner.finish(title, every, settled, keep_weights=keep_weights)
        self.left_out += (f"The run {name} failed. {x.message}" for name, x in failures.items())
        done = {key: [j.folder for j in own if j.name not in failures] for key, own in jobs.items()}
        self.finished += (run for own in done.values() for run in own)
        return {key: own for key, own in done.items() if own}
