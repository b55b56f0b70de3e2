"""A model that turns text into text."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from compgen.decoding.greedy import Greedy
from compgen.errors import UserError
from compgen.experiments import configure, context, in_context, placed, sources
from compgen.experiments.encoding import Encoder, OutputLengths
from compgen.experiments.settings import Config, Lengths, Model
from compgen.models.network import Weights
from compgen.records.folder import RunFolder

logger = logging.getLogger(__name__)


class TextDecoder:
    """Compiles once for a model, whatever weights it is then given."""

    def __init__(self, model: placed.Placed, encoder: Encoder, lengths: OutputLengths) -> None:
        self.encoder = encoder
        self.limit = lengths.limit
        self._model = model.model
        self._greedy = Greedy(
            model.model,
            model.placement.mesh,
            stop_ids=encoder.tokenizer.stop_ids,
            usual_length=lengths.usual,
            # A cached token takes a fraction of the memory of one kept for the backward pass.
            max_tokens=4 * model.placement.micro_batch_tokens,
        )

    def __call__(
        self,
        weights: Weights,
        texts: Sequence[str],
        where: str,
        on_batch: Callable[[int], None] = lambda done: None,
        limit: int | None = None,
    ) -> list[dict[str, Any]]:
        """For each text its "prediction", and "hit_length_limit" if it did."""
        inputs = self.encoder.inputs(texts, where)
        context.check(self._model, inputs, None, where)
        rooms = [context.room(self._model) - len(ids) for ids in inputs]
        limit = min(limit or self.limit, max(rooms, default=1))
        return [
            {"prediction": self.encoder.tokenizer.decode(output.tokens[:room])}
            | ({} if output.finished and len(output.tokens) <= room else {"hit_length_limit": True})
            for output, room in zip(
                self._greedy(weights, inputs, limit, on_batch), rooms, strict=True
            )
        ]


class Parser:
    """A finished run's model, as `compgen.load` gives it."""

    def __init__(self, decode: Callable[[Sequence[str]], list[dict[str, Any]]]) -> None:
        self._decode = decode

    def predict(self, inputs: Iterable[str]) -> list[str]:
        """The greedy output for each input."""
        if isinstance(inputs, str):
            raise UserError("predict takes a list of inputs. For one, write predict([text])[0].")
        rows = self._decode(list(inputs))
        if cut := sum("hit_length_limit" in row for row in rows):
            logger.warning("%d of %d outputs stopped at the length limit.", cut, len(rows))
        return [row["prediction"] for row in rows]


def stored_config(folder: RunFolder) -> Config:
    """Those of a run's settings that using its model needs, for the devices at hand."""
    settings = folder.read_config()["settings"]
    return dataclasses.replace(
        configure.resolve(bindings=["Run.method=none"]),
        model=Model(dtype=settings["Model"]["dtype"]),
        lengths=Lengths(**settings["Lengths"]),
    )


def load(path: str | os.PathLike[str]) -> Parser:
    folder = RunFolder(path)
    if folder.read_config()["settings"]["Run"]["method"] == "icl":
        return Parser(in_context.load(folder))
    config = stored_config(folder)
    source = sources.open_run(folder)
    placed.start_devices()
    model = placed.place(config, source.architecture, inherited_prompt=source.prompt_length)
    weights = model.load(config, source)
    lengths = OutputLengths(**folder.read_config()["output_lengths"])
    decoder = TextDecoder(model, Encoder(source.tokenizer, config.lengths), lengths)
    return Parser(lambda texts: decoder(weights, texts, "the input"))
