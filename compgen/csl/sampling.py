"""Drawing new pairs from the model, top down.

The authors type each slot apart from the others, and so may draw an invalid target. Here a slot's
types also depend on what filled the slots before it, and a target is valid by construction.
"""

import bisect
import functools
import random

import numpy as np

from compgen.csl.model import ROOT, Model, first_contexts
from compgen.csl.rules import Rule, fill
from compgen.csl.settings import Recipe
from compgen.csl.target_types import Types, Typing
from compgen.errors import GaveUp


class _Discarded(Exception):
    """No rule fits, or the sample has grown too long."""


def sample(
    model: Model, typing: Typing | None, recipe: Recipe, count: int, longest: tuple[int, int]
) -> list[Rule]:
    """`longest` bounds a sample's source and target, in tokens. Duplicates are kept."""
    sampler = _Sampler(model, typing, recipe, longest)
    samples: list[Rule] = []
    failures = 0
    while len(samples) < count:
        try:
            samples.append(Rule(*sampler.expand(ROOT, typing.root if typing else 1, 0)[:2]))
        except _Discarded:
            failures += 1
            if failures > 1000 + 100 * len(samples):
                raise GaveUp(
                    f"CSL drew {len(samples)} valid samples in {failures:,} tries. Its rules may "
                    "not fit Csl.grammar, or Csl.depth_bias may make the samples too long."
                ) from None
    return samples


class _Sampler:
    def __init__(
        self, model: Model, typing: Typing | None, recipe: Recipe, longest: tuple[int, int]
    ) -> None:
        self._rules, self._first = model.grammar.rules, first_contexts(model.grammar)
        self._table = model.table(recipe.temperature, recipe.depth_bias)
        self._random = random.Random(recipe.seed).random
        self._max_depth, self._longest = recipe.max_depth, longest
        self._types = functools.cache(typing.of) if typing else lambda *_: 1
        self._next_slot = functools.cache(typing.next_slot) if typing else lambda *_: 1
        self._has_slots = np.array([rule.arity > 0 for rule in self._rules])
        self._fitting = functools.cache(
            lambda wanted: np.array([bool(self._types(r.target, ()) & wanted) for r in self._rules])
        )
        self._choices = functools.cache(self._cumulative)

    def expand(self, context: int, wanted: Types, depth: int) -> tuple[str, str, Types]:
        # The root must have a slot, and a rule at the greatest depth none.
        slots = True if depth == 0 else False if depth >= self._max_depth else None
        numbers, bounds = self._choices(context, wanted, slots)
        if not numbers:
            raise _Discarded
        number = numbers[bisect.bisect(bounds, self._random() * bounds[-1], 0, len(bounds) - 1)]
        rule = self._rules[number]
        sources, targets = [], []
        known: tuple[Types, ...] = ()
        for slot in range(self._first[number], self._first[number + 1]):
            allowed = self._next_slot(rule.target, known, wanted)
            source, target, types = self.expand(slot, allowed, depth + 1)
            sources.append(source)
            targets.append(target)
            known += (types,)
        source, target = fill(rule.source, sources), fill(rule.target, targets)
        types = self._types(rule.target, known)
        if not types & wanted or len(source) > self._longest[0] or len(target) > self._longest[1]:
            raise _Discarded
        return source, target, types

    def _cumulative(
        self, context: int, wanted: Types, slots: bool | None
    ) -> tuple[list[int], list[float]]:
        weights = self._table(context) * self._fitting(wanted)
        if slots is not None:
            weights *= self._has_slots == slots
        numbers = np.flatnonzero(weights > 1e-9 * weights.max())
        return numbers.tolist(), np.cumsum(weights[numbers]).tolist()
