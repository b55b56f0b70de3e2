"""A model that turns text into text."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from compgen.decoding.constraint import Constraint
from compgen.decoding.outputs import Output
from compgen.decoding.search import Search
from compgen.errors import UserError
from compgen.experiments import context, grammars, placed, sources
from compgen.experiments.config import configure
from compgen.experiments.config.settings import Config, Decoding, Lengths, Model
from compgen.experiments.encoding import Encoder, OutputLengths
from compgen.experiments.prompting import in_context
from compgen.experiments.task_data import TaskData
from compgen.forms.grammars.grammar import Grammar
from compgen.models.axes import batch_shards
from compgen.models.network import Weights
from compgen.records.folder import RunFolder

logger = logging.getLogger(__name__)

Decode = Callable[[Sequence[str]], list[dict[str, Any]]]


class TextDecoder:
    """Compiles once for a model, whatever weights it is then given."""

    def __init__(
        self,
        model: placed.Placed,
        encoder: Encoder,
        lengths: OutputLengths,
        beam: int = 1,
        grammar: Grammar | None = None,
        *,
        n_best: bool = False,
    ) -> None:
        self.encoder = encoder
        self.limit = lengths.limit
        self.piece = model.placement.platform.piece * batch_shards(model.placement.mesh)
        self._model = model.model
        self._n_best = n_best
        tokenizer, size = encoder.tokenizer, model.model.vocab_size
        stops = tokenizer.stop_ids
        self._search = Search(
            model.model,
            model.placement.mesh,
            stop_ids=stops,
            usual_length=lengths.usual,
            # A cached token takes a fraction of the memory of one kept for the backward pass.
            max_tokens=4 * model.placement.micro_batch_tokens,
            platform=model.placement.platform,
            beam=beam,
            best=beam if n_best else 1,
            constraint=Constraint(grammar, tokenizer, stops, size) if grammar else None,
        )

    def __call__(
        self,
        weights: Weights,
        texts: Sequence[str],
        where: str,
        on_batch: Callable[[int], None] = lambda done: None,
        limit: int | None = None,
    ) -> list[dict[str, Any]]:
        """For each text its "prediction", "hit_length_limit" if it did, and "n_best" if asked."""
        inputs = self.encoder.inputs(texts, where)
        context.check(self._model, inputs, None, where)
        rooms = [context.room(self._model) - len(ids) for ids in inputs]
        limit = min(limit or self.limit, max(rooms, default=1))
        found = self._search(weights, inputs, limit, on_batch)
        return [self._row(outputs, room) for outputs, room in zip(found, rooms, strict=True)]

    def _row(self, outputs: Sequence[Output], room: int) -> dict[str, Any]:
        texts = [self.encoder.tokenizer.decode(output.tokens[:room]).strip() for output in outputs]
        row: dict[str, Any] = {"prediction": texts[0]}
        if not outputs[0].finished or len(outputs[0].tokens) > room:
            row["hit_length_limit"] = True
        if self._n_best:
            row["n_best"] = {}
            for text, output in zip(texts, outputs, strict=True):  # A text has many spellings.
                row["n_best"].setdefault(text, output.log_probability)
        return row


class Parser:
    """A finished run's model, as `compgen.load` gives it."""

    def __init__(self, decode: Decode) -> None:
        self._decode = decode

    def predict(self, inputs: Iterable[str]) -> list[str]:
        """The output for each input."""
        if isinstance(inputs, str):
            raise UserError("predict takes a list of inputs. For one, write predict([text])[0].")
        return [row["prediction"] for row in self._decode(list(inputs))]


def stored_config(folder: RunFolder) -> Config:
    """Those of a run's settings that using its model needs, for the devices at hand."""
    settings = folder.read_config()["settings"]
    return dataclasses.replace(
        configure.resolve(bindings=["Run.method=none"]),
        model=Model(dtype=settings["Model"]["dtype"]),
        lengths=Lengths(**settings["Lengths"]),
    )


def open_decoder(
    path: str | os.PathLike[str],
    *,
    constrain: bool | None = None,
    beam: int | None = None,
    n_best: bool = False,
) -> Decode:
    """Decodes as the run did, but for what is given here."""
    folder = RunFolder(path)
    record = folder.read_config()
    own = Decoding(**record["settings"]["Decoding"])
    beam = own.beam if beam is None else Decoding(beam=beam).beam
    has_weights = record["settings"]["Run"]["method"] != "icl"
    grammar = None
    if own.constrain and constrain is not False:
        grammar = grammars.stored(folder)
    elif constrain:
        bindings = [*sources.inherited_bindings(os.fspath(path)), "Decoding.constrain=True"]
        tokenizer = sources.run_tokenizer(folder) if has_weights else None
        grammar = TaskData(configure.resolve(bindings=bindings), tokenizer).grammar
    if has_weights:
        decode = _with_weights(folder, beam, grammar, n_best)
    elif n_best:
        raise UserError("--n-best is for a run with weights of its own, not an in-context one.")
    else:
        decode = in_context.load(folder, beam, grammar)

    def decode_and_warn(texts: Sequence[str]) -> list[dict[str, Any]]:
        rows = decode(texts)
        if cut := sum("hit_length_limit" in row for row in rows):
            logger.warning("%d of %d outputs stopped at the length limit.", cut, len(rows))
        return rows

    return decode_and_warn


def _with_weights(folder: RunFolder, beam: int, grammar: Grammar | None, n_best: bool) -> Decode:
    config = stored_config(folder)
    source = sources.open_run(folder)
    placed.start_devices()
    model = placed.place_to_use(config, source)
    weights = model.load(config, source)
    lengths = OutputLengths(**folder.read_config()["output_lengths"])
    encoder = Encoder(source.tokenizer, config.lengths)
    decoder = TextDecoder(model, encoder, lengths, beam, grammar, n_best=n_best)
    return lambda texts: decoder(weights, texts, "the input")
