"""PAWS-Wiki (Zhang et al., 2019), in the text-to-text form that T5 gives sentence pairs."""

from collections.abc import Iterator
from pathlib import Path

from compgen.benchmarks.hosted import hosted
from compgen.data.delimited import read_rows
from compgen.data.examples import Example
from compgen.data.layout import Layout
from compgen.data.tfds import Tfds
from compgen.errors import UserError

_LABELS = {"0": "different_meaning", "1": "paraphrase"}  # TFDS's names


def _read_file(path: Path) -> Iterator[list[str]]:
    for line, cells in read_rows(path, Layout(delimiter="\t", quoted=False)):
        if len(cells) == 4 and cells[3] in _LABELS:
            yield [*cells[1:3], _LABELS[cells[3]]]
        elif cells != ["id", "sentence1", "sentence2", "label"]:
            raise UserError(f"{path}, line {line}: expected an id, two sentences and 0 or 1.")


def _example(row: str, first: str, second: str, label: str) -> Example:
    return Example(row, f"paws sentence1: {first} sentence2: {second}", label)


BENCHMARKS = [
    hosted(
        "paws",
        "PAWS-Wiki: is one sentence a paraphrase of the other?",
        files={
            "train": ("paws/train.tsv", 49_401),
            "validation": ("paws/dev.tsv", 8000),
            "test": ("paws/test.tsv", 8000),
        },
        read_file=_read_file,
        tfds=Tfds("paws_wiki/labeled_final_tokenized", ("sentence1", "sentence2", "label")),
        example=_example,
        metric="accuracy",
    )
]
