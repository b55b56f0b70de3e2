"""A mixture's tasks as one, for the commands that take a single task."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from compgen.benchmarks.benchmark import Benchmark, LogProbability
from compgen.data.examples import Example, pairs
from compgen.forms.catalog import detect
from compgen.forms.formalism import Formalism


def pooled(name: str, tasks: Sequence[Benchmark]) -> Benchmark:
    """Each split joins the tasks' splits of that name. A row's category is its task's name."""
    if len(tasks) == 1:
        return tasks[0]
    by_name = {Path(task.name).name: task for task in tasks}
    splits = list(dict.fromkeys(split for task in tasks for split in task.splits))

    def read(split: str) -> list[Example]:
        return [
            dataclasses.replace(example, id=f"{owner}/{example.id}", category=owner)
            for owner, task in by_name.items()
            if split in task.splits
            for example in task.examples(split)
        ]

    def formalism() -> Formalism:
        is_shared = len({task.formalism.name for task in tasks}) == 1
        return tasks[0].formalism if is_shared else detect(pairs(read(splits[0])))

    def task_metrics(
        split: str,
        examples: Sequence[Example],
        predictions: Sequence[str],
        log_probability: LogProbability | None,
    ) -> dict[str, float]:
        values: dict[str, float] = {}
        for owner, task in by_name.items():
            rows = [row for row, example in enumerate(examples) if example.category == owner]
            if rows and task.task_metrics:
                by_id = {f"{owner}/{example.id}": example for example in task.examples(split)}
                own = [by_id[examples[row].id] for row in rows], [predictions[row] for row in rows]
                found = task.task_metrics(split, *own, log_probability)
                values |= {f"{owner}/{key}": value for key, value in found.items()}
        return values

    shared = tuple(m for m in tasks[0].metrics if all(m in task.metrics for task in tasks))
    return Benchmark(
        name,
        f"A mixture of {', '.join(by_name)}",
        dict.fromkeys(splits),
        read,
        formalism,
        lambda: {file: path for task in tasks for file, path in task.files().items()},
        scored_splits=tuple(dict.fromkeys(s for task in tasks for s in task.scored_splits)),
        metrics=shared or ("parsing",),
        task_metrics=task_metrics if any(task.task_metrics for task in tasks) else None,
    )
