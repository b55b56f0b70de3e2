"""Validating during training: keeping the best checkpoint, and stopping early."""

import dataclasses
import math
from collections.abc import Callable, Mapping

from compgen.errors import at_least
from compgen.models.network import Weights
from compgen.training.checkpoints import Progress


@dataclasses.dataclass(frozen=True)
class Validation:
    """Every `every` steps, and at the last, up to `limit` rows of `split` are decoded and scored.

    By default that is four times a run; 0 turns it off. Training stops after `patience` checks
    in a row that beat no earlier one.
    """

    split: str = "validation"
    every: int | None = None
    limit: int | None = 500
    patience: int | None = None

    def __post_init__(self) -> None:
        at_least(0, self, "every")
        at_least(1, self, "limit", "patience")


@dataclasses.dataclass(frozen=True)
class Validator:
    settings: Validation
    # The score that selects, higher being better, and all that should be logged.
    measure: Callable[[Weights], tuple[float, Mapping[str, float]]]

    def due(self, step: int, steps: int) -> bool:
        return step == steps or step % (self.settings.every or math.ceil(steps / 4)) == 0

    def __call__(self, weights: Weights, progress: Progress) -> Mapping[str, float]:
        score, scalars = self.measure(weights)
        best = -math.inf if progress.best_score is None else progress.best_score
        progress.checks_without_gain = 0 if score > best else progress.checks_without_gain + 1
        if score >= best:  # A tie goes to the later step.
            progress.best_step, progress.best_score = progress.step, score
        progress.stopped_early = progress.checks_without_gain == self.settings.patience
        progress.validation_due = False
        return scalars
