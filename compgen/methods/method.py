"""What the pipeline asks of a method."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from compgen.data.examples import Example
from compgen.errors import UserError
from compgen.models.network import LanguageModel, Weights
from compgen.models.source import Source
from compgen.models.weights import Layout, random_weights
from compgen.predictors.endpoint import RemoteModel
from compgen.predictors.local import LocalModel
from compgen.predictors.model import ModelPredictor
from compgen.predictors.parser import Parser
from compgen.predictors.predictor import Predictor, Request
from compgen.records.saved_run import SavedRun
from compgen.training.sharded import ShardedModel

LoadParser = Callable[[str | os.PathLike[str]], Parser]


@dataclasses.dataclass(frozen=True)
class Opened:
    """A run's model and data, before any work."""

    model: Source | RemoteModel
    # The run's task, or each of a mixture's, with the examples that will be scored.
    tasks: Sequence[tuple[Request, Sequence[Example]]]
    seed: int
    max_output_tokens: int | None
    load_parser: LoadParser  # For a method that builds on another run.
    # The identity of the run that its folder holds already, if it holds one.
    recorded: Mapping[str, Any] = dataclasses.field(default_factory=dict)


class Prepared(NamedTuple):
    """What a method adds to a run's identity, its config.json and its results.json."""

    identity: Mapping[str, Any] = {}
    record: Mapping[str, Any] = {}
    results: Mapping[str, Any] = {}


class Method:
    """This one trains nothing, and decodes with the model as it is. Override what differs."""

    # The sections of the settings that the constructor takes, and that other methods ignore.
    sections: ClassVar[tuple[type, ...]] = ()
    # Whether any weights stay as they were, so that the run depends on its base model.
    freezes: ClassVar[bool] = True
    # Whether the run depends on the task's training split.
    reads_train: ClassVar[bool] = True
    # Whether it writes prompts for a decoder-only model, which may then be behind an endpoint.
    prompts: ClassVar[bool] = False
    # Whether its predictor sees the gold targets.
    oracle: bool = False

    def prepare(self, run: Opened) -> Prepared:
        """Checks that the method suits the model and the data."""
        return Prepared()

    def adapt(self, model: LanguageModel) -> LanguageModel:
        """Declares any new parameters. The model has shapes, and no weights yet."""
        return model

    def trainable(self, model: LanguageModel) -> list[str]:
        """Returns the names of the parameters that learn."""
        return []

    def initial(self, model: LanguageModel, new: Layout, base: Weights, seed: int) -> Weights:
        """Returns first values for the parameters that `adapt` added."""
        return random_weights(model, new, seed)

    def predictor(
        self, model: LocalModel | RemoteModel, weights: Weights, task: Request
    ) -> Predictor:
        assert isinstance(model, LocalModel)
        return ModelPredictor(model, weights, task)

    def analyse(self, task: Request, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """May add to a split's scored rows, and returns more for its entry in results.json."""
        return {}

    def restore(self, tuned: Source) -> Source:
        """Returns a finished run's model as others use it: if it can be, as a plain one."""
        return (
            dataclasses.replace(tuned, adapters=()) if type(self).adapt is Method.adapt else tuned
        )

    def export(self, run: SavedRun, tuned: ShardedModel, out: Path) -> None:
        """Adds files of its own to the Hugging Face folder of a run's model."""


def checked_trainable(method: Method, model: LanguageModel) -> list[str]:
    """Adapts the model, and refuses what a user's method may get wrong."""
    name, adapted = type(method).__name__, method.adapt(model)
    if not isinstance(adapted, LanguageModel):
        raise UserError(f"{name}.adapt must return the model.")
    names, known = method.trainable(adapted), adapted.parameters()
    if not isinstance(names, list) or len(known.keys() & set(names)) < len(names):
        raise UserError(
            f"{name}.trainable must return a list of distinct names from model.parameters(), such "
            f"as {list(known)[-1]!r}. It returned {names!r:.200}."
        )
    return names
