"""A model that continues a prompt of retrieved exemplars."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

from compgen.data.examples import Example
from compgen.icl.endpoint import Completion
from compgen.icl.prompts import Prompt, one_line
from compgen.icl.retrieval import Retrieval
from compgen.models import context
from compgen.models.network import Weights
from compgen.models.tokenizer import CausalTokenizer
from compgen.predictors.local import LocalModel
from compgen.predictors.predictor import Candidate, Request, distinct, from_output


class Completer(Protocol):
    """What local models and endpoints share."""

    def complete(
        self,
        prompts: Sequence[str],
        limit: int,
        on_batch: Callable[[int], None],
        n: int = 1,
        scored: bool = False,
    ) -> list[list[Completion]]:
        """Returns each prompt's likeliest continuations, to a line's end or `limit` tokens."""

    def log_probability(self, prompts: Sequence[str], lines: Sequence[str]) -> list[float]:
        """Of each prompt being followed by a space, its line, and a line break."""


@dataclasses.dataclass(frozen=True)
class LocalCompleter:
    model: LocalModel
    weights: Weights
    inputs: Sequence[str] = ()  # Of the prompts' queries, for a grammar that knows the input.

    @property
    def _tokenizer(self) -> CausalTokenizer:
        assert isinstance(self.model.encoder.tokenizer, CausalTokenizer)
        return self.model.encoder.tokenizer

    def complete(
        self,
        prompts: Sequence[str],
        limit: int,
        on_batch: Callable[[int], None],
        n: int = 1,
        scored: bool = False,
    ) -> list[list[Completion]]:
        inputs, decode = self._tokenizer.encode_prompts(prompts), self._tokenizer.decode
        found = self.model.generate(self.weights, inputs, limit, n, scored, on_batch, self.inputs)
        return [
            [Completion(decode(each.tokens), each.finished, each.log_probability) for each in best]
            for best in found
        ]

    def log_probability(self, prompts: Sequence[str], lines: Sequence[str]) -> list[float]:
        inputs = self._tokenizer.encode_prompts(prompts)
        # As an exemplar has it, with a line break in place of the end-of-sequence token.
        targets = [ids[:-1] for ids in self._tokenizer.encode_targets(f"{x}\n" for x in lines)]
        context.check(self.model.network, inputs, targets, "the prompts")
        return self.model.likelihood.log_probabilities(self.weights, inputs, targets)


@dataclasses.dataclass(frozen=True)
class InContextPredictor:
    model: Completer
    retrieval: Retrieval
    limit: int  # An output's most tokens.
    task: Request

    def __call__(self, queries: Sequence[Example], n: int = 1) -> list[list[Candidate]]:
        prompts, task = list(self.retrieval.prompts(self.task.split, queries)), self.task
        texts = [prompt.text for prompt in prompts]
        model = self.model
        if isinstance(model, LocalCompleter):
            model = dataclasses.replace(model, inputs=[query.input for query in queries])
        found = model.complete(texts, self.limit, task.on_batch, n, task.scored)
        return [
            distinct([self._candidate(completion, prompt) for completion in completions], n)
            for completions, prompt in zip(found, prompts, strict=True)
        ]

    def log_probability(self, examples: Sequence[Example]) -> list[float]:
        prompts = [prompt.text for prompt in self.retrieval.prompts(self.task.split, examples)]
        lines = [one_line(self.task.form.write(example.target)) for example in examples]
        return self.model.log_probability(prompts, lines)

    def _candidate(self, completion: Completion, prompt: Prompt) -> Candidate:
        line, has_ended, _ = completion.text.partition("\n")
        return from_output(
            self.task.form,
            line.strip(),
            completion.log_probability,
            finished=completion.finished or bool(has_ended),
            exemplars=[exemplar.id for exemplar in prompt.exemplars],
            prompt_tokens=prompt.tokens,
        )
