"""Decoding and scoring a split, in pieces that outlive an interruption."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from compgen.benchmarks.scoring import score
from compgen.data.examples import Example, fingerprint
from compgen.errors import UserError
from compgen.experiments import context
from compgen.experiments.display import Bar
from compgen.experiments.encoding import Encoder
from compgen.experiments.placed import Placed
from compgen.experiments.task_data import Split
from compgen.models.network import Weights
from compgen.records import files
from compgen.records.folder import RunFolder
from compgen.training import hosts
from compgen.training.corpus import Corpus
from compgen.training.likelihood import mean_loss
from compgen.training.signals import Signals


class Predictor(Protocol):
    def __call__(
        self, split: Split, examples: Sequence[Example], on_batch: Callable[[int], None]
    ) -> list[dict[str, Any]]:
        """A row for each example: its "prediction", and anything else to record."""


def predict_split(
    predictor: Predictor,
    split: Split,
    folder: RunFolder,
    signals: Signals,
    *,
    version: object,
    piece: int,
) -> list[dict[str, Any]]:
    """`version` is whatever else the predictions depend on, such as the selected step."""
    key = hashlib.sha256(json.dumps([version, piece, fingerprint(split.examples)]).encode())
    rows: list[dict[str, Any]] = []
    with Bar(f"decoding {split.name}", len(split.examples)) as bar, signals.deferring():

        def on_batch(done: int) -> None:
            bar.show(bar.done + done)
            signals.check()

        for start in range(0, len(split.examples), piece):
            path = folder.partial / f"{key.hexdigest()[:16]}-{start}.jsonl"
            if not hosts.highest(not path.exists()):
                rows += files.read_jsonl(path)
            else:
                new = predictor(split, split.examples[start : start + piece], on_batch)
                hosts.on_leader(functools.partial(files.write_jsonl, path, new))
                rows += new
            bar.show(len(rows))
            signals.check()
    return rows


def loss(split: Split, encoder: Encoder, placed: Placed, weights: Weights) -> float:
    if placed.model.output_tokens:
        raise UserError("A model with restricted outputs has no finite loss on other tokens.")
    inputs = encoder.inputs([example.input for example in split.examples], split.name)
    targets = encoder.targets([example.target for example in split.examples], split.name)
    context.check(placed.model, inputs, targets, split.name)
    corpus = Corpus(inputs, targets, [len(inputs)], [1.0])
    return mean_loss(placed.model, weights, corpus, placed.placement)


def score_split(
    split: Split,
    predicted: Sequence[dict[str, Any]],
    folder: RunFolder,
    *,
    metrics: Sequence[str],
    train: Sequence[Example] | None,
    summarize: Callable[[Sequence[dict[str, Any]]], dict[str, Any]] = lambda rows: {},
) -> dict[str, Any]:
    """Writes the split's predictions, and returns its entry in results.json.

    `summarize` adds to that entry, from the scored rows.
    """
    benchmark = split.part.benchmark
    predictions = [row["prediction"] for row in predicted]
    scores = score(benchmark, split.examples, predictions, metrics=metrics, train=train)
    rows = [scored | extra for scored, extra in zip(scores.rows, predicted, strict=True)]
    hosts.on_leader(lambda: folder.write_predictions(split.name, rows))
    summary = {
        **scores.summary,
        "data": fingerprint(split.examples),
        "of": len(benchmark.examples(split.split)),
        "hit_length_limit": sum("hit_length_limit" in row for row in predicted),
        **summarize(rows),
    }
    if split.part.own_metrics:
        summary["seqio_metrics"] = split.part.own_metrics(split.split, split.examples, predictions)
    return summary
