"""Scores predictions by a benchmark's metrics. docs/scoring.md defines each key."""

import functools
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from compgen.benchmarks.benchmark import Benchmark, LogProbability
from compgen.data.examples import Example
from compgen.errors import UserError
from compgen.forms.formalism import Formalism
from compgen.metrics import custom
from compgen.metrics.depth import recursion_depths
from compgen.metrics.errors import Attempt, analyse_errors
from compgen.metrics.intervals import estimate
from compgen.metrics.matching import exact_match
from compgen.metrics.prior import Prior

logger = logging.getLogger(__name__)

_HEADLINES = {"rouge": "rouge2", "squad": "f1", "accuracy": "accuracy"}
_PLAIN = Formalism()


@dataclass(frozen=True)
class Scores:
    # One entry of `splits` in results.json.
    summary: dict[str, Any]
    # The rows of predictions/SPLIT.jsonl.
    rows: list[dict[str, Any]]

    @property
    def headline(self) -> float:
        """The score by which checkpoints and learning rates are chosen."""
        return self.summary[self.summary["headline"]]

    @property
    def scalars(self) -> dict[str, float]:
        """The summary's plain scores, for logs."""
        return {key: value for key, value in self.summary.items() if isinstance(value, float)}


def _means_the_same(prediction: str | None, target: str, formalism: Formalism) -> bool:
    key = None if prediction is None else formalism.semantic_key(prediction)
    return key is not None and key == formalism.semantic_key(target)


def _has_semantics(formalism: Formalism) -> bool:
    return type(formalism).semantic_key is not Formalism.semantic_key


def _attempt(
    benchmark: Benchmark, example: Example, prediction: str, correct: bool
) -> tuple[Attempt, dict[str, float]]:
    """Also returns the scores that forgive more than exact match does."""
    scores: dict[str, float] = {}
    if _has_semantics(benchmark.formalism):
        scores["semantic_match"] = correct or _means_the_same(
            prediction, example.target, benchmark.formalism
        )
    converted: str | None = prediction
    gold = example.target
    if original := benchmark.original:
        same, formalism = correct, original.formalism
        if not correct:
            converted, gold = original.convert(example, prediction), original.gold(example)
            same = converted is not None and exact_match(converted, gold, formalism)
        scores["original_exact_match"] = same
        if _has_semantics(formalism):
            scores["original_semantic_match"] = same or _means_the_same(converted, gold, formalism)
    same_meaning = correct or any(scores.values())
    return Attempt(prediction, example.target, correct, same_meaning, (converted, gold)), scores


@functools.lru_cache(maxsize=1)  # A run scores several splits against one training set.
def _prior(targets: tuple[str, ...], formalism: Formalism) -> Prior:
    return Prior(targets, formalism)


def _training_prior(benchmark: Benchmark, train: Sequence[Example] | None) -> Prior | None:
    if train is None and "train" in benchmark.splits:
        try:
            train = benchmark.examples("train")
        except UserError as error:
            logger.warning("The metrics that need the training set are left out. %s", error)
    return _prior(tuple(e.target for e in train), benchmark.formalism) if train else None


def _cells(key: str, pairs: Iterable[tuple[Any, float]]) -> dict[str, dict[str, Any]]:
    """Scores by group, from (group, score) pairs."""
    groups = defaultdict(list)
    for group, value in pairs:
        groups[group].append(value)
    return {str(group): {"n": len(v), **estimate(key, v)} for group, v in sorted(groups.items())}


def _breakdowns(
    benchmark: Benchmark, examples: Sequence[Example], key: str, values: Sequence[float]
) -> dict[str, Any]:
    labelled = [(e.category, v) for e, v in zip(examples, values, strict=True) if e.category]
    groups = benchmark.category_groups.items()
    by_group = _cells(key, ((g, v) for c, v in labelled for g, members in groups if c in members))
    found: dict[str, Any] = {
        "by_category": _cells(key, labelled),
        # A group of one category would only repeat it.
        "by_group": {g: by_group[g] for g, members in groups if g in by_group and len(members) > 1},
    }
    if "recursion_depth" in benchmark.metrics:
        depths = list(zip((recursion_depths(e.target) for e in examples), values, strict=True))
        found["by_depth"] = {
            kind: _cells(key, ((d[kind], v) for d, v in depths if d[kind] == max(d.values())))
            for kind in ("cp", "pp")
        }
    return {name: cells for name, cells in found.items() if cells or name == "by_category"}


def _analyse(
    benchmark: Benchmark,
    attempts: Sequence[Attempt],
    rows: list[dict[str, Any]],
    train: Sequence[Example] | None,
) -> dict[str, Any]:
    """Marks each row's errors, and returns their summary."""
    original: Any = (benchmark.original or benchmark).formalism
    analysis = analyse_errors(
        attempts,
        benchmark.formalism,
        _training_prior(benchmark, train),
        domains="single_domain" in benchmark.metrics,
        conjuncts=original.conjuncts if "conjuncts" in benchmark.metrics else None,
    )
    for row, kinds, unseen in zip(rows, analysis.kinds, analysis.unseen, strict=True):
        row.update({key: value for key, value in (("errors", kinds), ("unseen", unseen)) if value})
    return analysis.summary


def score(
    benchmark: Benchmark,
    examples: Sequence[Example],
    predictions: Sequence[str],
    *,
    analyse: bool = True,
    metrics: Sequence[str | custom.Metric] = (),
    train: Sequence[Example] | None = None,
    split: str | None = None,
    log_probability: LogProbability | None = None,
) -> Scores:
    """Scores one prediction for each example, in percent.

    Args:
      analyse: False leaves out what needs parsing or the training set, for use during training.
      metrics: more metrics, each a function `(example, prediction) -> score` or the name of one.
      train: what the model was trained on, if not the benchmark's whole training split.
      split: the one that the examples are from. With it, a SeqIO task's own metrics are computed.
      log_probability: the model's, for those of the task's own metrics that take scores.
    """
    if isinstance(predictions, str) or not all(isinstance(text, str) for text in predictions):
        raise UserError("Predictions must be a list of strings.")
    if len(predictions) != len(examples) or not examples:
        raise UserError(f"There are {len(predictions)} predictions for {len(examples)} examples.")
    parsing = "parsing" in benchmark.metrics
    formalism = benchmark.formalism if parsing else _PLAIN
    scorers = custom.resolve([m for m in benchmark.metrics if m in custom.BUILT_IN])
    scorers |= custom.resolve(metrics)
    columns: dict[str, list[float]] = defaultdict(list)
    rows, attempts = [], []
    for example, prediction in zip(examples, predictions, strict=True):
        targets = (example.target, *example.alternatives)
        correct = any(exact_match(prediction, target, formalism) for target in targets)
        scores: dict[str, float] = {"exact_match": correct}
        if "accuracy" in benchmark.metrics:
            scores["accuracy"] = correct
        if parsing and analyse:
            attempt, lenient = _attempt(benchmark, example, prediction, correct)
            attempts.append(attempt)
            scores |= lenient
        for scorer in scorers.values():
            scores |= scorer(example, prediction)
        if parsing:  # SQuAD's exact match drops punctuation, which a program can't do without.
            scores["exact_match"] = correct
        for key, value in scores.items():
            columns[key].append(value)
        rows.append({
            "id": example.id,
            "input": example.input,
            "target": example.target,
            "prediction": prediction,
            "correct": bool(scores.pop("exact_match")),
            "category": example.category,
            **({"scores": scores} if scores else {}),
        })  # fmt: skip

    headline = next((_HEADLINES[m] for m in benchmark.metrics if m in _HEADLINES), "exact_match")
    summary: dict[str, Any] = {"n": len(examples), "headline": headline}
    for key, values in columns.items():
        summary |= estimate(key, values)
    summary |= _breakdowns(benchmark, examples, headline, columns[headline])
    if attempts:
        summary |= _analyse(benchmark, attempts, rows, train)
    if split and benchmark.task_metrics:
        own = benchmark.task_metrics(split, examples, predictions, log_probability)
        summary["seqio_metrics"] = dict(own)
    return Scores(summary, rows)
