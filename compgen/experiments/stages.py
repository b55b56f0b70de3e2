"""A run's training as a list of stages, each with its own tasks and steps. Usually there is one."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from compgen.csl.settings import Csl
from compgen.data.examples import Example
from compgen.errors import UserError
from compgen.experiments import augmentation
from compgen.experiments.config.settings import Evaluation, Stage, Train
from compgen.experiments.task_data import TaskData
from compgen.forms.targets import TargetForm
from compgen.models.encoding import Encoder
from compgen.predictors.predictor import in_form
from compgen.records.saved_run import SavedRun
from compgen.training.corpus import Corpus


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

    def __init__(self, train: Train, csl: Csl, own: TaskData, task: str, *, trains: bool) -> None:
        """`own` is the data of the run's own task, and `task` is what the settings call that."""
        self._train, self._csl, self._own, self._task = train, csl, own, task
        listed = (train.stages or (Stage(),)) if trains else ()
        self.shares = [list(self._shares(number, stage)) for number, stage in enumerate(listed, 1)]
        self.spans: list[range] = []  # Of each stage's steps.
        for stage in listed:
            first = self.spans[-1].stop if self.spans else 0
            self.spans.append(range(first, first + (stage.steps or self._last_steps(first))))
        self.steps = self.spans[-1].stop if trains else 0
        if trains and train.steps and (train.steps != self.steps or not self.spans[-1]):
            raise UserError(
                f"Train.steps is {train.steps}, and Train.stages need "
                f"{max(self.steps, first + 1)}. It counts every stage. Leave out the last stage's "
                "steps, and it takes what remains."
            )

    def training(self, form: TargetForm) -> Sequence[Example]:
        """Returns every stage's examples, as the model sees them."""
        return in_form(form, [e for stage in self.shares for s in stage for e in s.data.pooled[1]])

    @property
    def samples(self) -> bool:
        return any(share.csl.samples for stage in self.shares for share in stage)

    def fingerprint(self) -> list[Any] | None:
        """The last stage's steps are no part of it, so that a run can be extended."""
        stages = [
            [span.start, *([s.data.fingerprints(), s.rate, s.csl.samples] for s in shares)]
            for span, shares in zip(self.spans, self.shares, strict=True)
        ]
        return stages if self._train.stages else None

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

    def corpora(self, encoder: Encoder, form: TargetForm, folder: SavedRun) -> list[Corpus]:
        def encoded(examples: Sequence[Example], where: str) -> Corpus:
            inputs = encoder.inputs([example.input for example in examples], where)
            targets = encoder.targets([form.write(example.target) for example in examples], where)
            return Corpus(inputs, targets, [len(examples)], [1.0])

        def corpus(share: Share) -> tuple[Corpus, float]:
            data = share.data
            parts = [
                (encoded(data.training(part), f"{part.benchmark.name}'s train"), part.rate)
                for part in data.parts
            ]
            if share.csl.samples:  # They are drawn as often as the task's own examples.
                sampled = augmentation.of_run(share.csl, data, folder, share.kept_in)
                parts.append((encoded(sampled, "CSL's samples"), parts[0][1]))
            return Corpus.mixed(parts), share.rate

        return [Corpus.mixed([corpus(share) for share in stage]) for stage in self.shares]

    def _last_steps(self, first: int) -> int:
        train, last = self._train, self.shares[-1]
        if train.steps:
            return train.steps - first
        return train.steps_for(sum(len(s.data.training(p)) for s in last for p in s.data.parts))

    def _shares(self, number: int, stage: Stage) -> Iterator[Share]:
        rates: Mapping[str, float] = {stage.task or self._task: 1.0, **stage.mixed_with}
        for place, (task, rate) in enumerate(rates.items(), 1):
            if task == self._task:
                yield Share(self._own, rate, self._csl, "")
            else:
                data = TaskData(task, self._own.tokenizer, Evaluation(splits=()))
                csl = dataclasses.replace(self._csl, samples=stage.samples)
                yield Share(data, rate, csl, f"stage{number}_task{place}")
        if stage.samples and rates.keys() == {self._task}:
            raise UserError(
                f"Stage {number} asks for samples, and has only the run's own task. Csl.samples "
                "is for that."
            )
