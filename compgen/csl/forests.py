"""The derivations of batches of pairs, as arrays of one shape that JAX can sum over.

An item is a (source, target) that some derivation passes through, and a use is an item in a
context. A use's inside score sums a term for each step that derives its item: the log-probability
of the step's rule in that context, plus the scores of the step's own uses. Items are grouped by
their height, so that a level needs only those below it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compgen.csl.derivations import Step, chart
from compgen.csl.model import ROOT, first_contexts
from compgen.csl.rules import Rule, RuleSet

Item = tuple[str, str]
Use = tuple[int, Item]


class Level(NamedTuple):
    """Its arrays have a row for each term. Uses are numbered over all levels, from 1."""

    choice: np.ndarray  # Into `Forests.choices`.
    children: np.ndarray  # [terms, slots]: uses, or 0, whose score is 0.
    use: np.ndarray  # Within this level. Padding has the level's width.


class Forests(NamedTuple):
    """Every array has a first axis of batches."""

    choices: np.ndarray  # [choices, 2]: a context and a rule
    levels: list[Level]
    roots: np.ndarray  # The use of each pair, or 0.


def build(batches: Sequence[Sequence[Rule]], grammar: RuleSet) -> tuple[Forests, list[int]]:
    """Also each level's width: the uses that it has room for."""
    packed = [_Packed(batch, grammar) for batch in batches]
    heights = range(max(len(one.uses) for one in packed))
    widths = [max(len(one.uses.get(height, ())) for one in packed) for height in heights]
    slots = max(1, *(rule.arity for rule in grammar.rules))
    choices, roots, terms = zip(*(one.arrays(widths, slots) for one in packed), strict=True)
    levels = []
    for height, width in enumerate(widths):
        rows = _stack([own[height] for own in terms], [0] * (1 + slots) + [width])
        levels.append(Level(rows[..., 0], rows[..., 1:-1], rows[..., -1]))
    return Forests(_stack(choices, [0, 0]), levels, _stack(roots, [0])[..., 0]), widths


def _stack(tables: Sequence[np.ndarray], padding: list[int]) -> np.ndarray:
    stacked = np.tile(np.array(padding, np.int32), (len(tables), max(map(len, tables)), 1))
    for rows, table in zip(stacked, tables, strict=True):
        rows[: len(table)] = table.reshape(-1, len(padding))
    return stacked


class _Packed:
    """One batch. Its pairs share the items that they have in common."""

    def __init__(self, pairs: Sequence[Rule], grammar: RuleSet) -> None:
        self._numbers, self._first = grammar.numbers, first_contexts(grammar)
        self._steps: dict[Item, list[Step]] = {}
        self._heights: dict[Item, int] = {}
        self.uses: dict[int, dict[Use, None]] = {}  # By height.
        self._roots = [(ROOT, (pair.source, pair.target)) for pair in pairs]
        for pair, root in zip(pairs, self._roots, strict=True):
            self._chart = {} if pair in self._steps else chart(pair, grammar.inside(*pair))
            self._visit(root)

    def _children(self, step: Step) -> list[Use]:
        return list(enumerate(step[1], self._first[self._numbers[step[0]]]))

    def _visit(self, use: Use) -> int:
        item = use[1]
        if item not in self._steps:
            self._steps[item] = steps = self._chart[item[0]][item[1]]
            below = [self._visit(child) for step in steps for child in self._children(step)]
            self._heights[item] = 1 + max(below, default=-1)
        self.uses.setdefault(self._heights[item], {})[use] = None
        return self._heights[item]

    def arrays(self, widths: list[int], slots: int) -> tuple[np.ndarray, np.ndarray, list]:
        numbers: dict[Use, int] = {}
        choices: dict[tuple[int, int], int] = {}
        levels = []
        for height in range(len(widths)):
            terms = []
            for place, use in enumerate(self.uses.get(height, ())):
                numbers[use] = 1 + sum(widths[:height]) + place
                for step in self._steps[use[1]]:
                    choice = choices.setdefault((use[0], self._numbers[step[0]]), len(choices))
                    children = [numbers[child] for child in self._children(step)]
                    terms.append([choice, *children, *[0] * (slots - len(children)), place])
            levels.append(np.array(terms, np.int32))
        return np.array(list(choices)), np.array([numbers[root] for root in self._roots]), levels
