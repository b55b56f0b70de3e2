"""Models that take their vocabulary, or the size of their grid, from the training data."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from compgen.errors import UserError
from compgen.experiments.config.settings import Config
from compgen.experiments.task_data import TaskData
from compgen.forms.grid.commands import read_input
from compgen.gscan import recurrent
from compgen.gscan.tokenizer import GridTokenizer
from compgen.gscan.transformer import GridTransformer
from compgen.models.decoder import Decoder
from compgen.models.source import Source
from compgen.models.words import WordTokenizer

WORDS = "words"  # As Model.tokenizer.


def reads_grids(architecture: object) -> bool:
    return isinstance(architecture, recurrent.Shape | GridTransformer)


def depends_on_data(config: Config) -> bool:
    return config.model.tokenizer == WORDS or (
        reads_grids(config.architecture) and not config.model.pretrained
    )


def check(config: Config) -> None:
    if config.model.pretrained or isinstance(config.architecture, Decoder | None):
        raise UserError(
            "A vocabulary of words is for an encoder-decoder that starts from random weights, "
            "such as --model t5-tiny."
        )
    if config.run.method != "finetune":
        raise UserError(
            f"{config.run.model} starts from random weights, so only --method finetune makes sense."
        )


def open_model(config: Config, tasks: Sequence[TaskData]) -> Source:
    examples = [e for data in tasks for part in data.parts for e in data.training(part)]
    shape: Any = config.architecture
    if not reads_grids(shape):
        words = WordTokenizer.of(text for e in examples for text in (e.input, e.target))
        return Source(dataclasses.replace(shape, vocab_size=words.size), words, None, "random")
    try:
        side = shape.side or read_input(examples[0].input)[1].size
    except UserError as error:
        raise UserError(f"{config.run.model} is for gSCAN's tasks alone. {error}") from None
    return Source(dataclasses.replace(shape, side=side), GridTokenizer.of(side), None, "random")
