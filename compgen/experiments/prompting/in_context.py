"""An in-context run: retrieve, prompt, decode, score. Nothing is trained."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax

from compgen.data.examples import Example
from compgen.errors import UserError
from compgen.experiments import evaluation, identity, placed
from compgen.experiments.config import configure
from compgen.experiments.config.settings import Config, Decoding
from compgen.experiments.prompting.completers import Local, Remote, open_completer
from compgen.experiments.prompting.retrieval import Retrieval, Retriever
from compgen.experiments.prompting.room import share_context
from compgen.experiments.recorder import Recorder
from compgen.experiments.task_data import Split, TaskData
from compgen.forms.grammars.grammar import Grammar
from compgen.icl import measures
from compgen.icl.prompts import Prompt
from compgen.records.folder import RunFolder
from compgen.training import hosts
from compgen.training.mesh import Mesh
from compgen.training.signals import Signals

logger = logging.getLogger(__name__)


class InContext:
    """Making one finds the model and reads the data, so a mistake shows before any work."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.retriever = retriever = Retriever(config.icl)
        self.model = model = open_completer(config)
        self.data = data = TaskData(config, model.tokenizer)
        if isinstance(model, Local):
            model.grammar = data.grammar
        train = [example for part in data.parts for example in data.training(part)]
        self.room = share_context(config, train, model.count, model.context)
        self.retrievals = {
            part: Retrieval(
                config, retriever, part.benchmark, data.training(part), self.room.budget
            )
            for part in data.parts
        }
        for split in data.scored:
            self.retrievals[split.part].check_fits(split.examples)
        essence = identity.identity(config, model.fingerprints, data, None) | {
            "retriever": [retriever.fingerprint, *(r.fingerprint for r in self.retrievals.values())]
        }
        place = {**model.place, "paths": _absolute_paths(config)}
        self.recorder = Recorder.of(config, data, steps=0, essence=essence, model=place)

    def execute(self) -> None:
        config, data, folder = self.config, self.data, self.recorder.folder
        if isinstance(self.model, Remote) and jax.process_count() > 1:
            raise UserError("Each host would send the endpoint every prompt. Run this on one.")
        self.room.warn_of_long([example for split in data.scored for example in split.examples])
        room = {"prompt_tokens": self.room.prompt_tokens, "output_tokens": self.room.output_tokens}
        hosts.on_leader(functools.partial(self.recorder.begin, room))
        signals, splits = Signals(), {}
        for split in data.scored:
            rows = evaluation.predict_split(
                self._predict, split, folder, signals, version=room, piece=self.model.piece
            )
            if config.icl.count != 0 and (bare := sum(not row["exemplars"] for row in rows)):
                logger.warning("%d prompts of %s had room for no exemplar.", bare, split.name)
            splits[split.name] = evaluation.score_split(
                split,
                rows,
                folder,
                metrics=config.evaluation.metrics,
                train=data.training(split.part),
                summarize=measures.summarize,
            )
        found = {
            "task": data.name,
            **self.model.summary,
            "method": config.run.method,
            "retriever": self.retriever.name,
            "oracle": self.retriever.oracle,
            "seed": config.run.seed,
            "trainable_parameters": 0,
            "train": None,
            "splits": splits,
            "provenance": self.model.provenance(data),
        }
        hosts.on_leader(functools.partial(self.recorder.finish, found))

    def complete(
        self, prompts: Iterable[Prompt], on_batch: Callable[[int], None] = lambda done: None
    ) -> list[dict[str, Any]]:
        """For each prompt its "prediction", and "hit_length_limit" if it did."""
        texts = [prompt.text for prompt in prompts]
        return [
            {"prediction": text.partition("\n")[0].strip()}
            | ({} if finished or "\n" in text else {"hit_length_limit": True})
            for text, finished in self.model.complete(texts, self.room.output_tokens, on_batch)
        ]

    def _predict(
        self, split: Split, examples: Sequence[Example], on_batch: Callable[[int], None]
    ) -> list[dict[str, Any]]:
        prompts = list(self.retrievals[split.part].prompts(split.split, examples))
        formalism = split.part.benchmark.formalism
        left = len(prompts)

        def report(done: int) -> None:
            """`on_batch` may stop the run, which must not be just before a piece is saved."""
            nonlocal left
            if left := left - done:
                on_batch(done)

        rows = self.complete(prompts, report)
        return [
            row | measures.describe(formalism, example, prompt)
            for row, example, prompt in zip(rows, examples, prompts, strict=True)
        ]


def load(
    folder: RunFolder, beam: int, grammar: Grammar | None
) -> Callable[[Sequence[str]], list[dict[str, Any]]]:
    """Prompts a run's model as the run did, for inputs of any kind."""
    stored = folder.read_config()
    places = {"Run.task": stored["task"], **stored["model"]["paths"]}
    config = configure.resolve([folder.path / "config.gin"], configure.to_bindings(places))
    placed.start_devices()
    decoding = Decoding(constrain=grammar is not None, beam=beam)
    run = InContext(dataclasses.replace(config, mesh=Mesh(), decoding=decoding))
    if isinstance(run.model, Local):
        run.model.grammar = grammar
    if run.retriever.oracle:
        raise UserError(
            f"{folder.path} uses the oracle {run.retriever.name}, which needs each input's gold "
            "target. To parse new inputs, use a run with another retriever, such as bm25."
        )
    changed = identity.changed(stored, run.recorder.record)
    if changed := [name for name in changed if not name.startswith(("Decoding", "grammar"))]:
        raise UserError(f"Since {folder.path} was run, this has changed: {', '.join(changed)}.")
    if len(run.retrievals) > 1:
        raise UserError(f"{stored['task']} is a mixture, so a new input has no one training set.")
    (retrieval,) = run.retrievals.values()
    return lambda inputs: run.complete(retrieval.prompts_for_inputs(inputs)) if inputs else []


def _absolute_paths(config: Config) -> dict[str, str]:
    """The settings that name local files, so that `load` finds them from any folder."""
    settings = identity.flatten(config.settings())
    paths = {}
    for name in ("Model.tokenizer", "Icl.encoder", "Icl.draft", "Icl.retrieve_on"):
        if settings[name] and Path(settings[name]).expanduser().exists():
            paths[name] = os.fspath(Path(settings[name]).expanduser().absolute())
    if (model := Path(config.model.weights or config.run.model).expanduser()).exists():
        paths["Model.weights"] = os.fspath(model.absolute())
    if isinstance(config.icl.retriever, str) and ".py:" in config.icl.retriever:
        paths["Icl.retriever"] = os.fspath(Path(config.icl.retriever).absolute())
    return paths
