"""The prompts that an in-context run would use, with no model run: `cgen retrieve`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from compgen.benchmarks import registry
from compgen.data.examples import Example
from compgen.errors import UserError
from compgen.experiments import sources
from compgen.experiments.config.settings import Config, Icl, Run
from compgen.experiments.prompting.completers import counter, open_completer
from compgen.experiments.prompting.retrieval import Retrieval, Retriever
from compgen.experiments.prompting.room import share_context
from compgen.experiments.task_data import TaskData
from compgen.icl import measures
from compgen.icl.prompts import Budget, Prompt
from compgen.models.huggingface import causal, hub


class Preview:
    def __init__(self, config: Config, split: str | None) -> None:
        retriever = Retriever(config.icl)
        benchmark = registry.find(config.run.task)
        usual = [s for s in ("validation", *benchmark.scored_splits) if s in benchmark.splits]
        if not split and not usual:
            raise UserError(f"{benchmark.name} has no test split. Name another with --split.")
        evaluation = dataclasses.replace(config.evaluation, splits=(split or usual[0],))
        data = TaskData(dataclasses.replace(config, evaluation=evaluation), None)
        (self._split,) = data.scored
        train = data.training(self._split.part)
        self._retrieval = Retrieval(config, retriever, benchmark, train, _budget(config, train))
        self.header = {
            "task": benchmark.name,
            "split": self._split.name,
            "retriever": retriever.name,
            "oracle": retriever.oracle,
            "n": len(self._split.examples),
        }

    def __iter__(self) -> Iterator[tuple[Example, Prompt, dict[str, Any]]]:
        """Each query, its prompt, and what a run would record of that."""
        split = self._split
        prompts = self._retrieval.prompts(split.split, split.examples)
        for example, prompt in zip(split.examples, prompts, strict=True):
            yield (
                example,
                prompt,
                measures.describe(split.part.benchmark.formalism, example, prompt),
            )


def _budget(config: Config, train: Sequence[Example]) -> Budget | None:
    if config.run.model != Run.model:  # The default is a T5, and stands for no model.
        model = open_completer(config)
        return share_context(config, train, model.count, model.context).budget
    icl, tokenizer = config.icl, config.model.tokenizer
    only_counted = icl.count is not None and icl.tokens == Icl.tokens and not tokenizer
    if icl.tokens is None or only_counted:
        return None
    folder = hub.fetch(tokenizer or sources.CAUSAL_TOKENIZER, weights=False)
    return Budget(icl.tokens, counter(causal.read_tokenizer(folder)))
