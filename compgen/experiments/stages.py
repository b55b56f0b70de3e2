"""A run's training as a list of stages, each with its own tasks and steps. Usually there is one."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from compgen.csl.settings import Csl
from compgen.errors import UserError
from compgen.experiments import augmentation
from compgen.experiments.config.settings import Config, Decoding, Evaluation, Stage
from compgen.experiments.encoding import Encoder
from compgen.experiments.task_data import TaskData
from compgen.gscan.variants import Gscan
from compgen.records.folder import RunFolder
from compgen.training.corpus import Corpus
from compgen.training.hooks import Validation


@dataclasses.dataclass(frozen=True)
class Share:
    """A task's part in a stage."""

    data: TaskData
    rate: float
    csl: Csl
    # Where in the run's folder its samples from CSL are kept.
    kept_in: str


class Stages:
    """Making this reads every stage's data, so a mistake shows before the first is trained."""

    def __init__(self, config: Config, own: TaskData) -> None:
        self._config, self._own = config, own
        listed = config.train.stages or (Stage(),)
        self.shares = [list(self._shares(number, stage)) for number, stage in enumerate(listed, 1)]
        self.spans: list[range] = []  # Of each stage's steps.
        for stage in listed:
            first = self.spans[-1].stop if self.spans else 0
            self.spans.append(range(first, first + (stage.steps or self._last_steps(first))))
        total, asked = self.spans[-1].stop, config.train.steps
        if asked and (asked != total or not self.spans[-1]):
            raise UserError(
                f"Train.steps is {asked}, and Train.stages need {max(total, first + 1)}. It counts "
                "every stage. Leave out the last stage's steps, and it takes what remains."
            )

    @property
    def tasks(self) -> list[TaskData]:
        return [share.data for stage in self.shares for share in stage]

    @property
    def samples(self) -> bool:
        return any(share.csl.samples for stage in self.shares for share in stage)

    def fingerprint(self) -> list[Any] | None:
        """The last stage's steps are no part of it, so that a run can be extended."""
        stages = [
            [span.start, *([s.data.fingerprints(), s.rate, s.csl.samples] for s in shares)]
            for span, shares in zip(self.spans, self.shares, strict=True)
        ]
        return stages if self._config.train.stages else None

    def summary(self) -> list[dict[str, Any]]:
        return [
            {
                "steps": len(span),
                "tasks": [
                    {"task": s.data.name, "rate": s.rate, "samples": s.csl.samples} for s in shares
                ],
            }
            for span, shares in zip(self.spans, self.shares, strict=True)
        ]

    def corpora(self, encoder: Encoder, folder: RunFolder) -> list[Corpus]:
        def corpus(share: Share) -> tuple[Corpus, float]:
            sampled: Sequence[Any] = ()
            if share.csl.samples:
                sampled = augmentation.of_run(share.csl, share.data, folder, share.kept_in)
            return encoder.corpus(share.data, sampled), share.rate

        return [Corpus.mixed([corpus(share) for share in stage]) for stage in self.shares]

    def _last_steps(self, first: int) -> int:
        train, last = self._config.train, self.shares[-1]
        if train.steps:
            return train.steps - first
        return train.steps_for(sum(len(s.data.training(p)) for s in last for p in s.data.parts))

    def _shares(self, number: int, stage: Stage) -> Iterator[Share]:
        config = self._config
        rates: Mapping[str, float] = {stage.task or config.run.task: 1.0, **stage.mixed_with}
        for place, (task, rate) in enumerate(rates.items(), 1):
            if task == config.run.task:
                yield Share(self._own, rate, config.csl, "")
                continue
            only_trained = dataclasses.replace(
                config,
                run=dataclasses.replace(config.run, task=task),
                train=dataclasses.replace(config.train, examples=None),
                validation=Validation(every=0),
                evaluation=Evaluation(splits=()),
                decoding=Decoding(),
                gscan=Gscan(),
            )
            csl = dataclasses.replace(config.csl, samples=stage.samples)
            data = TaskData(only_trained, self._own.tokenizer)
            yield Share(data, rate, csl, f"stage{number}_task{place}")
        if stage.samples and rates.keys() == {config.run.task}:
            raise UserError(
                f"Stage {number} asks for samples, and has only the run's own task. Csl.samples "
                "is for that."
            )
