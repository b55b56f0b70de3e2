"""A beam's candidates and CSL's parse, ranked again by a weighted sum of scores."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from compgen.csl.parser import CslParser
from compgen.data.examples import Example
from compgen.predictors.executing import Database
from compgen.predictors.predictor import Candidate
from compgen.predictors.prior import Prior
from compgen.predictors.reverse import ReverseModel

if TYPE_CHECKING:
    from compgen.predictors.ensemble import Ensemble
    from compgen.predictors.model import ModelPredictor

# Of each score, beside a weight of 1 for log p(target | input).
DEFAULT_WEIGHTS = {"reverse": 0.5, "csl": 2.0, "prior": 0.0, "answers": 5.0}
_CHOICES = {
    "reverse": (0.0, 0.5, 1.0, 2.0, 4.0),
    "csl": (0.0, 2.0, 5.0, 10.0, 1000.0),
    "prior": (0.0, 0.25, 0.5, 1.0, 2.0),
    "answers": (0.0, 2.0, 5.0, 10.0, 1000.0),
}
# In right rows, for each choice that lies between a weight and its default. Among hundreds of
# combinations, some gain a row or two by chance.
_STEP_COST = 0.5
_FEWEST_ROWS = 50  # For a record without errors to count.
_LEAST = -500.0  # In place of -inf, which JSON can't hold.

# An input with its context and tools, and the values of the columns that find its database.
Key = tuple[object, ...]


@dataclasses.dataclass(frozen=True)
class Judged:
    candidate: Candidate
    scores: Mapping[str, float]  # By the names of the weights, and "model".

    def total(self, weights: Mapping[str, float]) -> float:
        weighted = (w * self.scores[name] for name, w in weights.items() if w)
        return self.scores["model"] + sum(weighted)


@dataclasses.dataclass(frozen=True)
class Reranker:
    """What judges a model's candidates."""

    reverse: ReverseModel
    parser: CslParser | None
    beam: int
    weights: Mapping[str, float]
    # These two are None where they have no weight.
    prior: Prior | None = None
    database: Database | None = None
    # What `judge` has found for the same weights of the model, as they were chosen.
    known: Mapping[Key, Sequence[Judged]] = dataclasses.field(default_factory=dict)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of a row that its query must keep."""
        return self.database.columns if self.database else ()

    def key(self, query: Example) -> Key:
        return query.question, *(query.extra.get(name, "") for name in self.columns)

    def scores(self, query: Example, candidate: Candidate, parse: str | None) -> dict[str, float]:
        text = candidate.text
        found = {
            "model": _model_score(candidate),
            "reverse": self.reverse.log_probability(query.input, text),
            "csl": float(_same(text, parse)),
        }
        if self.prior:
            found["prior"] = self.prior.log_probability(text)
        if self.database:
            found["answers"] = float(self.database.answers(query, text))
        return found

    def weighed(
        self, weights: Mapping[str, float], known: Mapping[Key, list[Judged]]
    ) -> "Reranker":
        """Returns it with these weights, and as it will be when they are read from a folder."""
        unused = {name for name in ("prior", "answers") if not weights.get(name)}

        def trimmed(each: Judged) -> Judged:
            return Judged(each.candidate, {k: x for k, x in each.scores.items() if k not in unused})

        new = dataclasses.replace(
            self,
            weights=weights,
            prior=None if "prior" in unused else self.prior,
            database=None if "answers" in unused else self.database,
        )
        width = 1 + len(new.columns)
        known = {key[:width]: [*map(trimmed, beam)] for key, beam in known.items()}
        return dataclasses.replace(new, known=known)


@dataclasses.dataclass(frozen=True)
class Reranked:
    model: "ModelPredictor | Ensemble"
    reranker: Reranker

    def __call__(self, queries: Sequence[Example], n: int = 1) -> list[list[Candidate]]:
        known, key = self.reranker.known if n <= self.reranker.beam else {}, self.reranker.key
        new = [query for query in queries if key(query) not in known]
        self.model.task.on_batch(len(queries) - len(new))
        found = {**known, **self.judge(new, n)}
        return [self._ranked(found[key(query)])[:n] for query in queries]

    def log_probability(self, examples: Sequence[Example]) -> list[float]:
        return self.model.log_probability(examples)

    def judge(self, queries: Sequence[Example], n: int = 1) -> dict[Key, list[Judged]]:
        """Returns each query's candidates with their scores."""
        reranker = self.reranker
        queries = list({reranker.key(query): query for query in queries}.values())
        if not queries:
            return {}
        beams = self.model(queries, max(n, reranker.beam))
        inputs = [query.input for query in queries]
        parses = reranker.parser.parse(inputs) if reranker.parser else [None] * len(inputs)
        self._add_parses(queries, beams, parses)
        found = {}
        for query, beam, parse in zip(queries, beams, parses, strict=True):
            found[reranker.key(query)] = [Judged(x, reranker.scores(query, x, parse)) for x in beam]
            if reranker.database:  # Queries may be slow, so a run can stop between rows.
                self.model.task.on_batch(0)
        return found

    def _add_parses(
        self,
        queries: Sequence[Example],
        beams: Sequence[list[Candidate]],
        parses: Sequence[str | None],
    ) -> None:
        missing = [
            (beam, dataclasses.replace(query, target=parse))
            for query, beam, parse in zip(queries, beams, parses, strict=True)
            if parse and not any(_same(candidate.text, parse) for candidate in beam)
        ]
        scores = self.model.log_probability([pair for _, pair in missing]) if missing else []
        for (beam, pair), score in zip(missing, scores, strict=True):
            beam.append(Candidate(pair.target, score, {"parser": "csl"}))

    def _ranked(self, judged: Sequence[Judged]) -> list[Candidate]:
        ranked = sorted(judged, key=lambda each: -each.total(self.reranker.weights))
        shown = [
            {"prediction": each.candidate.text, **{k: round(x, 3) for k, x in each.scores.items()}}
            for each in ranked
        ]
        return [
            dataclasses.replace(
                each.candidate,
                notes={"parser": "model", **each.candidate.notes, "candidates": shown},
            )
            for each in ranked
        ]


def beam_width(asked: int) -> int:
    """Returns how many candidates to judge, for a run whose own beam is so wide."""
    return asked if asked > 1 else 8


def choose_weights(
    judged: Sequence[Sequence[Judged]], right: Sequence[Sequence[bool]]
) -> dict[str, float]:
    """Returns the weights that put most right candidates first, less a cost for being unusual.

    Where the model and CSL are both right on all of validation, it can't tell weights apart. A
    parser that is never wrong is then trusted most, since unlike the model it abstains on what it
    has not learned. Likewise `answers` gets the highest weight that loses no row, since the model
    can be sure of a wrong program and the database does not depend on what it learned.
    """
    parses = [
        is_right
        for beam, marks in zip(judged, right, strict=True)
        for each, is_right in zip(beam, marks, strict=True)
        if each.scores["csl"]
    ]
    usual = {name: w for name, w in DEFAULT_WEIGHTS.items() if name in judged[0][0].scores}
    if len(parses) >= _FEWEST_ROWS and all(parses):
        usual["csl"] = _CHOICES["csl"][-1]
    # A stored run that has no prior is weighed again as it first was, and so keeps its weights.
    step_cost = _STEP_COST if "prior" in usual else 0.0
    width = max(map(len, judged))
    scores = {name: np.zeros((len(judged), width)) for name in ("model", *usual)}
    scores["model"][:], is_gold = -np.inf, np.zeros((len(judged), width), bool)
    for row, (beam, marks) in enumerate(zip(judged, right, strict=True)):
        is_gold[row, : len(beam)] = marks
        for name, table in scores.items():
            table[row, : len(beam)] = [each.scores[name] for each in beam]
    can_rise = (is_gold * scores.get("answers", 0)).any(axis=1).sum() >= _FEWEST_ROWS

    def merit(weights: Mapping[str, float]) -> tuple[float, int, int]:
        totals = scores["model"] + sum(w * scores[name] for name, w in weights.items())
        n_right = int(is_gold[np.arange(len(judged)), totals.argmax(axis=1)].sum())
        moves = {
            name: _CHOICES[name].index(w) - _CHOICES[name].index(usual[name])
            for name, w in weights.items()
        }
        free = max(moves["answers"], 0) if can_rise else 0
        steps = sum(map(abs, moves.values())) - free
        return n_right - step_cost * steps, -steps, free

    grid = itertools.product(*(_CHOICES[name] for name in usual))
    return max((dict(zip(usual, values, strict=True)) for values in grid), key=merit)


def _model_score(candidate: Candidate) -> float:
    """An output that stopped at a dead end has no log-probability."""
    return _LEAST if candidate.log_probability is None else max(candidate.log_probability, _LEAST)


def _same(text: str, parse: str | None) -> bool:
    return parse is not None and "".join(text.split()) == "".join(parse.split())
