"""Reading any SeqIO task or mixture as text: once, unshuffled and untrimmed."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from compgen.tasks.quiet_tensorflow import tf  # isort: skip

import seqio

from compgen.benchmarks.benchmark import Benchmark
from compgen.data.examples import Example
from compgen.errors import UserError
from compgen.forms.catalog import detect
from compgen.models.tokenizer import Tokenizer
from compgen.tasks.definitions import BenchmarkSource, make_task


def names() -> list[str]:
    return [*seqio.TaskRegistry.names(), *seqio.MixtureRegistry.names()]


def is_replaced(benchmark: Benchmark) -> bool:
    """Whether the user's own SeqIO task or mixture has taken a benchmark's name."""
    if benchmark.name not in names():
        return False
    source = getattr(seqio.get_mixture_or_task(benchmark.name), "source", None)
    return not (isinstance(source, BenchmarkSource) and source.benchmark is benchmark)


def parts(name: str, tokenizer: Tokenizer) -> list[tuple["Benchmark | ForeignTask", float]]:
    """A task, or each task of a mixture, with its rate."""
    provider = seqio.get_mixture_or_task(name)
    found = []
    for task in sorted(seqio.get_subtasks(provider), key=lambda task: task.name):
        rate = float(provider.get_rate(task)) if isinstance(provider, seqio.Mixture) else 1.0
        # A task that adds steps of its own to one of our sources is foreign too.
        ours = isinstance(task.source, BenchmarkSource) and (
            task.preprocessors == make_task(task.source.benchmark).preprocessors
        )
        found.append((task.source.benchmark if ours else ForeignTask(task, tokenizer), rate))
    return found


class ForeignTask:
    """A task from the user's own module."""

    def __init__(self, task: seqio.Task, tokenizer: Tokenizer) -> None:
        if missing := {"inputs", "targets"} - task.output_features.keys():
            raise UserError(f"The SeqIO task {task.name} has no {missing.pop()!r} feature.")
        self._task = task
        self._tokenizer = tokenizer
        self._rows = functools.cache(self._read_rows)
        self.benchmark = Benchmark(
            task.name,
            "A SeqIO task",
            dict.fromkeys(task.splits),
            self._examples,
            lambda: detect([e.target for e in self.benchmark.examples(next(iter(task.splits)))]),
            scored_splits=tuple(s for s in task.splits if s not in ("train", "validation")),
        )

    def metrics(
        self, split: str, examples: Sequence[Example], predictions: Sequence[str]
    ) -> dict[str, float]:
        """The numbers that the task's own metric functions give."""
        rows = [self._rows(split)[int(example.id)] for example in examples]
        postprocess = self._task.postprocess_fn
        targets = [
            postprocess(example.target, example=row, is_target=True)
            for example, row in zip(examples, rows, strict=True)
        ]
        outputs = [
            postprocess(prediction, example=row, is_target=False)
            for prediction, row in zip(predictions, rows, strict=True)
        ]
        values = {}
        for metric in self._task.predict_metric_fns:
            for name, value in metric(targets=targets, predictions=outputs).items():
                value = value.value if isinstance(value, seqio.metrics.Scalar) else value
                if isinstance(value, int | float | np.number) and np.isfinite(value):
                    values[name] = float(value)
        return values

    def _read_rows(self, split: str) -> list[Mapping[str, Any]]:
        dataset = self._task.get_dataset(
            None, split, shuffle=False, seed=0, num_epochs=1, trim_output_features=False
        )
        if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise UserError(f"The {split} split of {self._task.name} repeats for ever.")
        return list(dataset.as_numpy_iterator())

    def _examples(self, split: str) -> list[Example]:
        return [
            Example(str(number), self._text(row, "inputs"), self._text(row, "targets"))
            for number, row in enumerate(self._rows(split))
        ]

    def _text(self, row: Mapping[str, Any], feature: str) -> str:
        text = row.get(f"{feature}_pretokenized", row[feature])
        if isinstance(text, bytes):
            return text.decode()
        ids = [token for token in row[feature].tolist() if token != self._tokenizer.eos]
        text = self._tokenizer.decode(ids)
        theirs = self._task.output_features[feature].vocabulary.decode(ids)
        encoded = self._tokenizer.encode_targets([text])[0][:-1].tolist()
        if encoded != ids or (isinstance(theirs, str) and theirs.split() != text.split()):
            raise UserError(
                f"The task {self._task.name} has token ids and no text, and its vocabulary is not "
                f"the model's. Keep {feature}_pretokenized, as seqio.preprocessors.tokenize does."
            )
        return text
