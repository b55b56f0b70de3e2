"""The functions of the top-level namespace: the commands, for Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compgen.benchmarks.benchmark import Benchmark
    from compgen.data.examples import Example
    from compgen.experiments.parser import Parser

PathLike = str | os.PathLike[str]


def run(
    task: PathLike | None = None,
    *,
    out: PathLike | None = None,
    model: PathLike | None = None,
    method: str | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    limit: int | None = None,
    gin_files: Sequence[PathLike] = (),
    gin: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """`cgen run`. Returns the run's results.json. `gin` maps any other gin names to values."""
    from compgen.experiments.config import configure
    from compgen.experiments.run import run as run_config

    flags = {
        "Run.task": task,
        "Run.out": out,
        "Run.model": model,
        "Run.method": method,
        "Run.seed": seed,
        "Train.steps": steps,
        "Train.batch_size": batch_size,
        "Optimizer.learning_rate": learning_rate,
        "Evaluation.limit": limit,
    }
    values = {**(gin or {}), **{name: value for name, value in flags.items() if value is not None}}
    files = [gin_files] if isinstance(gin_files, str | os.PathLike) else gin_files
    return run_config(configure.resolve(files, configure.to_bindings(values)))


def load(run: PathLike, *, constrain: bool | None = None, beam: int | None = None) -> "Parser":
    """The model of a run folder, whose `predict` takes a list of inputs.

    It decodes as the run did, unless `constrain` or `beam` says otherwise.
    """
    from compgen.experiments.parser import Parser, open_decoder

    return Parser(open_decoder(run, constrain=constrain, beam=beam))


def export(run: PathLike, out: PathLike) -> None:
    """`cgen export`."""
    from compgen.experiments.export import export as export_run

    export_run(run, out)


def benchmark(task: PathLike) -> "Benchmark":
    """A task by its name or folder. It has `name`, `splits` and `examples(split)`."""
    from compgen.benchmarks import registry

    return registry.find(task)


def score(
    task: PathLike,
    split: str,
    predictions: Sequence[str],
    *,
    metrics: Sequence["str | Callable[[Example, str], float | None]"] = (),
) -> dict[str, Any]:
    """`cgen score --json`, for one prediction for each example of the split, in order."""
    from compgen.benchmarks import scoring

    found = benchmark(task)
    return scoring.score(found, found.examples(split), predictions, metrics=metrics).summary
