"""How a run predicts: its method's predictor, its target form, and the user's wrapper."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Self

from compgen.experiments import sources
from compgen.experiments.config import configure
from compgen.experiments.config.settings import Config
from compgen.forms import plugins, targets
from compgen.methods.method import Method
from compgen.models.network import Weights
from compgen.predictors.endpoint import RemoteModel
from compgen.predictors.local import LocalModel
from compgen.predictors.parser import Parser
from compgen.predictors.predictor import Guarded, Predictor, Request
from compgen.records.saved_run import SavedRun


@dataclasses.dataclass(frozen=True)
class Predictors:
    """Makes every predictor of a run: for validation, scoring, callbacks and `compgen.load`."""

    method: Method
    form: targets.TargetForm
    wrap: Callable[[Predictor, Request], Predictor] | None

    @classmethod
    def of(cls, config: Config, method: Method) -> Self:
        """A run that only scores another run's model takes over that one's method and form."""
        wrap, form = None, config.run.form
        if config.decoding.predictor:
            wrap = plugins.choose("predictor", config.decoding.predictor, {})
            plugins.check_arguments("predictor", wrap, "base", "task")
        while not method.reads_train and sources.is_run(config.model_choice.name):
            config = configure.stored(SavedRun(config.model_choice.name))
            method, form = config.method(), form or config.run.form
        return cls(method, targets.named(form), wrap)

    def __call__(self, model: LocalModel | RemoteModel, weights: Weights, task: Request) -> Guarded:
        method = self.method
        own = Guarded(method.predictor(model, weights, task), type(method).__name__, method.oracle)
        if self.wrap is None:
            return own
        return Guarded(self.wrap(own, task), "Decoding.predictor", method.oracle, own)

    def parser(
        self, model: LocalModel | RemoteModel, task: Request, weights: Callable[[], Weights]
    ) -> Parser:
        @functools.cache
        def made(scored: bool) -> Guarded:
            return self(model, weights(), dataclasses.replace(task, scored=scored))

        def predictor(scored: bool) -> Guarded:
            weights()  # A callback's weights may be gone, and this then says so.
            return made(scored)

        return Parser(predictor)
