"""The examples of a run: a benchmark, a folder, or any SeqIO task or mixture."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from compgen.benchmarks import registry
from compgen.benchmarks.benchmark import SPLIT_ALIASES, Benchmark
from compgen.data.examples import Example, fingerprint
from compgen.data.sampling import sample
from compgen.errors import UserError, unknown
from compgen.experiments import grammars
from compgen.experiments.config.settings import Config
from compgen.forms.grammars.grammar import Grammar
from compgen.metrics import custom
from compgen.models.tokenizer import Tokenizer

# (the split, its examples, their predictions) -> the scores of a SeqIO task's own metrics
OwnMetrics = Callable[[str, Sequence[Example], Sequence[str]], Mapping[str, float]]


@dataclasses.dataclass(frozen=True)
class Part:
    """A task, alone or in a mixture."""

    benchmark: Benchmark
    rate: float = 1.0
    own_metrics: OwnMetrics | None = None


@dataclasses.dataclass(frozen=True)
class Split:
    name: str  # In a mixture, "TASK.SPLIT".
    part: Part
    split: str
    examples: Sequence[Example]


def _is_replaced(benchmark: Benchmark) -> bool:
    """Only a program that has imported SeqIO can have registered a task, and that is slow."""
    if not sys.modules.get("seqio"):
        return False
    from compgen.tasks import reading

    return reading.is_replaced(benchmark)


class TaskData:
    """Everything is read and checked when this is made, before any training."""

    def __init__(self, config: Config, tokenizer: Tokenizer | None) -> None:
        custom.resolve(config.evaluation.metrics)
        self._config = config
        self.tokenizer = tokenizer
        self.parts = self._find(config.run.task)
        self.trains = config.run.method != "none"
        self.scored = self._scored()
        self.validation = self._validation()
        if self.trains:
            self.fingerprints()

    @property
    def name(self) -> str:
        return self.parts[0].benchmark.name if len(self.parts) == 1 else self._config.run.task

    @functools.cache  # noqa: B019  One lives as long as its run.
    def training(self, part: Part) -> Sequence[Example]:
        return self._subset(self._read(part, "train"))

    @functools.cache  # noqa: B019
    def fingerprints(self) -> dict[str, Any]:
        return {
            "training data": [[fingerprint(self.training(p)), p.rate] for p in self.parts],
            "validation data": [fingerprint(split.examples) for split in self.validation],
        }

    @functools.cached_property
    def grammar(self) -> Grammar | None:
        """What decoding is held to, if anything."""
        settings, first = self._config.decoding, self.parts[0].benchmark
        if settings.grammar:
            return grammars.from_file(settings.grammar, first)
        if not settings.constrain:
            return None
        if not all("train" in part.benchmark.splits for part in self.parts):
            raise UserError(
                f"{self.name} has no training targets to infer a grammar from. Name a file in "
                "Decoding.grammar."
            )
        return grammars.from_training([(p.benchmark, self.training(p)) for p in self.parts])

    def checksums(self) -> dict[str, str]:
        return {name: sha for p in self.parts for name, sha in p.benchmark.checksums().items()}

    def _find(self, task: str) -> list[Part]:
        if not task:
            raise UserError("No task is named. Give one, such as `demo`; `cgen tasks` lists them.")
        if task in registry.names() or "/" in task or Path(task).expanduser().exists():
            benchmark = registry.find(task)
            if not _is_replaced(benchmark):
                return [Part(benchmark)]
        from compgen.tasks import reading

        if task not in reading.names():
            hint = "See `cgen tasks`; --module_import loads SeqIO tasks of your own."
            raise unknown("task", task, reading.names(), hint)
        if self.tokenizer is None:
            raise UserError(f"Reading the SeqIO task {task} needs a Model.tokenizer.")
        return [
            Part(found, rate)
            if isinstance(found, Benchmark)
            else Part(found.benchmark, rate, found.metrics)
            for found, rate in reading.parts(task, self.tokenizer)
            if rate > 0
        ]

    def _read(self, part: Part, split: str) -> Sequence[Example]:
        examples = part.benchmark.examples(split)
        if not examples:
            raise UserError(f"The {split} split of {part.benchmark.name} is empty.")
        return examples

    def _subset(self, examples: Sequence[Example]) -> Sequence[Example]:
        config = self._config
        subset = sample(examples, config.train.examples, seed=config.evaluation.sample_seed)
        return config.gscan.training(subset)

    def _split(self, part: Part, split: str, limit: int | None, **options: Any) -> Split:
        self._read(part, split)
        name = split if len(self.parts) == 1 else f"{Path(part.benchmark.name).name}.{split}"
        examples = part.benchmark.sample(split, limit, **options)
        return Split(name, part, split, self._config.gscan.scored(examples))

    def _having(self, split: str) -> list[tuple[Part, str]]:
        """The parts that have a split. That none does is an error."""
        spellings = (split, SPLIT_ALIASES.get(split))
        parts = [p for p in self.parts if any(s in p.benchmark.splits for s in spellings)]
        return [(part, part.benchmark.split_name(split)) for part in parts or self.parts]

    def _scored(self) -> list[Split]:
        settings = self._config.evaluation
        if settings.splits is None:
            wanted = [
                (part, split)
                for part in self.parts
                for split in dict.fromkeys(
                    ["validation"] * self.trains + [*part.benchmark.scored_splits]
                )
                if split in part.benchmark.splits
            ]
        else:
            wanted = [
                pair for split in dict.fromkeys(settings.splits) for pair in self._having(split)
            ]
        if not wanted and not self.trains:
            raise UserError(f"{self.name} has no test split. Name another with --split.")
        options = {"seed": settings.sample_seed, "per_category": settings.per_category}
        if isinstance(settings.limit, Mapping):
            limits = {s: n for name, n in settings.limit.items() for _, s in self._having(name)}
            return [self._split(part, s, limits.get(s), **options) for part, s in wanted]
        return [self._split(part, split, settings.limit, **options) for part, split in wanted]

    def _validation(self) -> list[Split]:
        settings = self._config.validation
        if self._config.run.method in ("icl", "none") or settings.every == 0:
            return []
        if settings.split == "validation":
            wanted = [(p, "validation") for p in self.parts if "validation" in p.benchmark.splits]
        else:
            wanted = self._having(settings.split)
        for part, split in wanted:
            tested = split.startswith("test") or split in part.benchmark.scored_splits
            if tested and split != "validation":
                raise UserError(f"Validation.split is {split}, and a test set may select nothing.")
        if not wanted and (settings.every or settings.patience):
            raise UserError(
                f"{self.name} has no validation split, so Validation.every and Validation.patience "
                "can't be followed. Leave them out."
            )
        return [self._split(part, split, settings.limit) for part, split in wanted]
