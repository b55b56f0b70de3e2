"""A run from start to end: check, train, decode, score, report."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

from compgen.data.examples import Example
from compgen.errors import UserError
from compgen.experiments import context, evaluation, fitting, identity, placed, results, sources
from compgen.experiments.config.settings import Config
from compgen.experiments.encoding import Encoder, OutputLengths
from compgen.experiments.parser import TextDecoder
from compgen.experiments.prompting.in_context import InContext
from compgen.experiments.recorder import Recorder
from compgen.experiments.task_data import Split
from compgen.models.huggingface.reading import OWN_TOKENIZER
from compgen.models.network import Weights
from compgen.records import files, lock
from compgen.records.folder import RunFolder
from compgen.training import hosts
from compgen.training.checkpoints import Checkpoints, Progress
from compgen.training.corpus import Corpus
from compgen.training.signals import Signals

logger = logging.getLogger(__name__)


def run(config: Config) -> dict[str, Any]:
    """Does whatever of the run is not yet done, and returns its results.json."""
    placed.start_devices()
    experiment = _prepare(config)
    recorder, folder = experiment.recorder, experiment.recorder.folder
    with contextlib.ExitStack() as stack:
        stack.callback(hosts.finished)
        hosts.on_leader(recorder.status)  # Before the lock, which makes the folder.
        hosts.on_leader(lambda: stack.enter_context(lock.exclusive(folder.path)))
        if hosts.highest(recorder.status() != "complete"):
            experiment.execute()
        else:
            logger.info("The run in %s is complete.", folder.path)
            if config.saving.profile:
                logger.warning("No step is left to profile. For a new trace, choose another --out.")
            hosts.on_leader(recorder.note_new_places)
    return folder.read_results()


def _prepare(config: Config) -> "Experiment | InContext":
    if not config.run.out:
        raise UserError("No run folder is named. Give one with --out.")
    if config.train.stages and config.run.method not in placed.TRAINABLE:
        raise UserError("Train.stages is for the methods that train.")
    if config.saving.profile and config.run.method not in placed.TRAINABLE:
        raise UserError("--profile traces training steps, so it is for the methods that train.")
    if config.evaluation.loss and (config.run.method == "icl" or config.train.restrict_outputs):
        raise UserError("Evaluation.loss goes with neither --method icl nor restricted outputs.")
    if config.csl.samples and config.run.method not in placed.TRAINABLE:
        raise UserError(
            "Csl.samples is for the methods that train. To prompt with samples, run on the folder "
            "that `cgen augment` writes."
        )
    return InContext(config) if config.run.method == "icl" else Experiment(config)


class Experiment:
    """Making one finds the model and reads the data, so a mistake shows before any work."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.folder = RunFolder(config.run.out)
        self.source, self.data, self.stages = sources.open_with_data(config)
        self.encoder = Encoder(self.source.tokenizer, config.lengths)
        self.steps = self.stages.spans[-1].stop if self.stages else 0
        self.recorder = Recorder.of(
            config,
            self.data,
            steps=self.steps,
            essence=identity.identity(
                config, identity.of_source(self.source), self.data, self.stages
            ),
            model=sources.describe(
                config, self.source, placed.prompt_length(config, self.source.prompt_length)
            ),
        )

    def execute(self) -> None:
        config, data, folder = self.config, self.data, self.folder
        corpora = self.stages.corpora(self.encoder, folder) if self.stages else []
        lengths = self._output_lengths(corpora[-1] if corpora else None)
        if corpora:
            corpus = Corpus.mixed([(each, 1) for each in corpora])
            model = placed.place_to_train(
                config,
                self.source.architecture,
                corpus,
                inherited_prompt=self.source.prompt_length,
                compression=self.source.compression,
            )
            context.check(model.model, corpus.inputs, corpus.targets, "the training data")
        else:
            model = placed.place_to_use(config, self.source)
        for split in (*data.scored, *data.validation):
            inputs = self.encoder.inputs([example.input for example in split.examples], split.name)
            context.check(model.model, inputs, None, split.name)
        for split in data.scored:
            self.encoder.warn_of_unwritable(split, model.model.output_tokens)
        decoder = TextDecoder(model, self.encoder, lengths, config.decoding.beam, data.grammar)
        hosts.on_leader(functools.partial(self._begin, lengths, model.model.output_tokens))

        signals = Signals()
        progress = self._train(model, corpora, decoder, signals) if corpora else None
        if progress:
            checkpoints, step = Checkpoints(folder.checkpoints), progress.selected_step
            trainable, frozen = fitting.checkpoint_weights(self.source, model, checkpoints, step)
            weights = model.for_decoding(frozen | trainable)
            del trainable
        else:
            weights = model.load(config, self.source)

        version = [progress and progress.selected_step, lengths.limit]
        splits = {}
        for split in data.scored:
            predictor = functools.partial(_decode, decoder, weights)
            rows = evaluation.predict_split(
                predictor, split, folder, signals, version=version, piece=decoder.piece
            )
            train = data.training(split.part) if data.trains else None
            splits[split.name] = evaluation.score_split(
                split, rows, folder, metrics=config.evaluation.metrics, train=train
            )
            if config.evaluation.loss:
                splits[split.name]["loss"] = evaluation.loss(split, self.encoder, model, weights)
        found = {
            "task": data.name,
            "model": results.model_name(config),
            "family": self.source.architecture.family,
            "method": config.run.method,
            "retriever": None,
            "oracle": False,
            "seed": config.run.seed,
            "parameters": results.parameters(self.source.architecture),
            "trainable_parameters": results.count(model.trainable),
            "train": progress and results.training_summary(config, progress, self.stages, model),
            "splits": splits,
            "provenance": results.provenance(data, model, self.encoder.truncated),
        }
        hosts.on_leader(functools.partial(self.recorder.finish, found))

    def _train(
        self, model: placed.Placed, corpora: list[Corpus], decoder: TextDecoder, signals: Signals
    ) -> Progress:
        checkpoints = Checkpoints(self.folder.checkpoints)
        progress = checkpoints.last() or Progress()
        checkpoints.prune(progress)
        if (progress.step >= self.steps or progress.stopped_early) and not progress.validation_due:
            return progress
        validator = fitting.make_validator(self.config, self.data.validation, decoder, signals)
        assert self.stages
        stages = list(zip(self.stages.spans, corpora, strict=True))
        return fitting.fit(self.config, self.source, model, stages, validator, self.folder, signals)

    def _output_lengths(self, corpus: Corpus | None) -> OutputLengths:
        """From the training targets; with none, as the scored run had them, or from the gold."""
        tokenizer, name = self.source.tokenizer, self.config.model.weights or self.config.run.model
        gold = tokenizer.encode_targets(e.target for s in self.data.scored for e in s.examples)
        lengths = OutputLengths.of(corpus.targets if corpus else gold)
        if not corpus and sources.is_run(name):
            lengths = OutputLengths(**RunFolder(name).read_config()["output_lengths"])
        limit = self.config.evaluation.max_output_tokens or lengths.limit
        if over := [len(ids) for ids in gold if len(ids) > limit]:
            logger.warning(
                "%d gold targets are longer than the %d tokens at which decoding stops. "
                "Evaluation.max_output_tokens=%d would reach them all.",
                *(len(over), limit, max(over)),
            )
        return dataclasses.replace(lengths, limit=limit)

    def _begin(self, lengths: OutputLengths, output_tokens: Sequence[int]) -> None:
        folder, data = self.folder, self.data
        splits = [s.examples for s in data.scored] + [
            data.training(p) for p in data.parts if data.trains
        ]
        characters = {c for examples in splits for e in examples for c in e.input + e.target}
        files.write_json(folder.path / OWN_TOKENIZER, self.source.tokenizer.to_record())
        self.recorder.begin(
            {
                "output_lengths": dataclasses.asdict(lengths),
                "output_tokens": list(output_tokens),
                # Those that an exported tokenizer must escape.
                "characters": "".join(sorted(characters)),
            }
        )


def _decode(
    decoder: TextDecoder,
    weights: Weights,
    split: Split,
    examples: Sequence[Example],
    on_batch: Callable[[int], None],
) -> list[dict[str, Any]]:
    return decoder(weights, [example.input for example in examples], split.name, on_batch)
