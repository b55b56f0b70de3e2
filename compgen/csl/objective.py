"""A rule's description length: its size, and a penalty for sides that go their own ways."""

import math
from collections.abc import Sequence

import numpy as np

from compgen.csl.rules import Postings, Rule, occurs, pieces
from compgen.csl.settings import Recipe


class Objective:
    def __init__(self, pairs: Sequence[Rule], recipe: Recipe) -> None:
        """`pairs` are the training rows, with their duplicates."""
        self._recipe = recipe
        self._sources, self._targets = (_Counts([pair[side] for pair in pairs]) for side in (0, 1))

    def size(self, rule: Rule) -> float:
        """A slot costs 1."""
        slots = len(pieces(rule.source)) + len(pieces(rule.target)) - 2
        return self._recipe.terminal_cost * (len(rule.source) + len(rule.target) - slots) + slots

    def penalty(self, rule: Rule) -> float:
        with_source, with_target = self._sources[rule.source], self._targets[rule.target]
        if not (both := (with_source & with_target).bit_count()):
            return 0.0
        return self._recipe.source_penalty * math.log2(
            with_target.bit_count() / both
        ) + self._recipe.target_penalty * math.log2(with_source.bit_count() / both)


class _Counts(dict[str, int]):
    """A pattern -> a bit for each row in which it occurs."""

    def __init__(self, sides: Sequence[str]) -> None:
        self._postings = Postings(sides)

    def __missing__(self, pattern: str) -> int:
        sides = self._postings.sides
        rows = np.zeros(len(sides), bool)
        rows[[row for row in self._postings.having(pattern) if occurs(pattern, sides[row])]] = True
        self[pattern] = bits = int.from_bytes(np.packbits(rows).tobytes())
        return bits
