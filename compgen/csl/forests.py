"""The derivations of a batch of pairs, as arrays that can be summed over level by level.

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
    """Terms and uses are each numbered over all levels, and uses from 1."""

    terms: slice
    uses: slice
    starts: np.ndarray  # Of each use's terms, among those of this level.
    children: np.ndarray  # [slots, terms]: uses, or 0, whose score is 0.


class Forest(NamedTuple):
    choices: np.ndarray  # [2, choices]: a context and a rule
    choice: np.ndarray  # Of each term.
    use: np.ndarray  # Of each term.
    levels: list[Level]
    roots: np.ndarray  # The use of each pair.


def build(grammar: RuleSet, pairs: Sequence[Rule]) -> Forest:
    """Each pair must have a derivation. Pairs share the items that they have in common."""
    return _Packed(pairs, grammar).arrays()


class _Packed:
    def __init__(self, pairs: Sequence[Rule], grammar: RuleSet) -> None:
        self._numbers, self._first = grammar.numbers, first_contexts(grammar)
        self._steps: dict[Item, list[Step]] = {}
        self._heights: dict[Item, int] = {}
        self._uses: dict[int, dict[Use, None]] = {}  # By height.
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
        self._uses.setdefault(self._heights[item], {})[use] = None
        return self._heights[item]

    def arrays(self) -> Forest:
        numbers: dict[Use, int] = {}
        choices: dict[tuple[int, int], int] = {}
        choice, owner, levels = list[int](), list[int](), []
        for _, uses in sorted(self._uses.items()):
            first_term, first_use = len(choice), 1 + len(numbers)
            starts, children = [], list[list[int]]()
            for number, use in enumerate(uses, first_use):
                numbers[use] = number
                starts.append(len(children))
                for step in self._steps[use[1]]:
                    chosen = use[0], self._numbers[step[0]]
                    choice.append(choices.setdefault(chosen, len(choices)))
                    owner.append(number)
                    children.append([numbers[child] for child in self._children(step)])
            slots = max(map(len, children))
            padded = np.array([row + [0] * (slots - len(row)) for row in children], np.intp)
            spans = slice(first_term, len(choice)), slice(first_use, 1 + len(numbers))
            levels.append(Level(*spans, np.array(starts), padded.T.copy()))
        roots = np.array([numbers[root] for root in self._roots])
        table = np.array(list(choices)).T.copy()
        return Forest(table, np.array(choice), np.array(owner), levels, roots)
