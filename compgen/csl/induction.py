"""The greedy search for a small grammar that derives every training pair."""

import functools
import itertools
import logging
import random
import time
from collections.abc import Callable, Collection, Iterator, Sequence

from compgen.csl import cores
from compgen.csl.derivations import derives
from compgen.csl.factoring import factors
from compgen.csl.objective import Objective
from compgen.csl.rules import Rule, RuleSet
from compgen.csl.settings import Recipe
from compgen.errors import GaveUp

logger = logging.getLogger(__name__)

_STEPS = 20
_NEIGHBOURS = 10  # Of the rules that a candidate might also replace, only the shortest are tried.
_AT_ONCE, _PART = 1000, 300
_MOST_RULES = 5000


def induce(
    pairs: Sequence[Rule],
    seeds: Collection[Rule],
    is_well_formed: Callable[[str], bool],
    recipe: Recipe,
) -> RuleSet:
    """A step costs the square of the grammar's size, so large data is taken in parts.

    The short pairs come first. Their rules derive most of the long ones, which then cost one parse.
    """
    search = _Search(Objective(pairs, recipe), frozenset(seeds), is_well_formed, recipe)
    distinct = sorted(set(pairs))
    random.Random(0).shuffle(distinct)  # Or a part would hold inputs that all start alike.
    distinct.sort(key=lambda pair: len(pair.source))
    size = _AT_ONCE if len(distinct) <= _AT_ONCE else _PART
    grammar, done, taken = RuleSet(seeds), 0, 0.0
    for number in itertools.count(1):
        part = list(itertools.islice(_underived(distinct, done, grammar, search.check_time), size))
        if not part:
            break
        before = len(grammar.rules)
        grammar = search.run([*grammar.rules, *(pair for _, pair in part)])
        taken += sum(search.objective.size(pair) for _, pair in part)
        done = part[-1][0] if len(part) == size else len(distinct)
        logger.info("%d rules, after %d of %d pairs.", len(grammar.rules), done, len(distinct))
        kept = sum(search.objective.size(rule) for rule in grammar.rules if rule not in seeds)
        if kept > 0.7 * taken:
            raise _useless(f"its rules are {kept / taken:.0%} of the size of the pairs themselves")
        growth = (len(grammar.rules) - before) / (done - part[0][0] + 1)
        if number >= 3 and growth * (len(distinct) - done) > _MOST_RULES:
            raise _useless(
                f"after {done:,} pairs, each 100 more still add {100 * growth:.0f} rules"
            )
    # Two removals of one step may each have relied on the other's rule.
    lost = _underived(distinct, 0, grammar, search.check_time)
    return RuleSet([*grammar.rules, *(pair for _, pair in lost)])


def _underived(
    pairs: Sequence[Rule], skipped: int, grammar: RuleSet, check_time: Callable[[], None]
) -> Iterator[tuple[int, Rule]]:
    """Yields each with its number, counted from 1."""
    answers = cores.spread(functools.partial(_is_derived, grammar), pairs[skipped:])
    for number, is_derived in enumerate(answers, skipped + 1):
        check_time()
        if not is_derived:
            yield number, pairs[number - 1]


def _is_derived(grammar: RuleSet, pair: Rule) -> bool:
    return derives(pair, grammar.inside(*pair))


def _useless(why: str) -> GaveUp:
    return GaveUp(
        f"CSL finds no useful grammar here: {why}.\nIt needs targets that are put together from "
        "parts, each of which stands for a stretch of the input. Rules in Csl.seeds may help."
    )


class _Search:
    def __init__(
        self,
        objective: Objective,
        seeds: frozenset[Rule],
        is_well_formed: Callable[[str], bool],
        recipe: Recipe,
    ) -> None:
        self.objective = objective
        self._seeds = seeds
        self._is_well_formed = functools.cache(is_well_formed)
        self._factors = functools.lru_cache(1 << 20)(functools.partial(factors, recipe=recipe))
        self._minutes = recipe.minutes
        self._started = time.monotonic()

    def check_time(self) -> None:
        if time.monotonic() - self._started > 60 * self._minutes:
            raise GaveUp(
                f"CSL has not found a grammar in {self._minutes:g} minutes. Raise Csl.minutes, or "
                "give it a sample with Train.examples."
            )

    def run(self, rules: Collection[Rule]) -> RuleSet:
        """In a step every rule proposes one action, all against the same grammar."""
        grammar = RuleSet(rules)
        for _ in range(_STEPS):
            replaced = functools.cache(functools.partial(self._replaced, grammar))
            added: set[Rule] = set()
            removed: set[Rule] = set()
            for rule in set(grammar.rules) - self._seeds:
                self.check_time()
                inside = [other for other in grammar.inside(*rule) if other != rule]
                if derives(rule, inside, wraps=2):
                    removed.add(rule)
                elif best := self._best(rule, inside, replaced):
                    added.add(best)
                    removed |= {rule, *replaced(best)}
            if not removed:
                break
            grammar = RuleSet({*grammar.rules, *added} - removed)
        return grammar

    def _best(
        self, rule: Rule, inside: Sequence[Rule], replaced: Callable[[Rule], set[Rule]]
    ) -> Rule | None:
        size, penalty = self.objective.size, self.objective.penalty
        candidates = {found for other in inside for found in self._factors(rule, other)}
        savings = [
            (size(candidate) - sum(map(size, {rule, *replaced(candidate)})), candidate)
            for candidate in candidates
            if self._is_well_formed(candidate.target)
        ]
        best, most = None, 0.0
        for change, candidate in sorted(savings):
            if -change <= most:
                break
            # Sorted, so that the sum does not depend on the order of a set.
            relief = sum(sorted(map(penalty, {rule, *replaced(candidate)})))
            if (gain := relief - penalty(candidate) - change) > most:
                best, most = candidate, gain
        return best

    def _replaced(self, grammar: RuleSet, candidate: Rule) -> set[Rule]:
        """The rules that `candidate` and one other would give."""
        return {
            rule
            for rule in itertools.islice(grammar.around(candidate), _NEIGHBOURS)
            if rule not in self._seeds
            and any(other in grammar.numbers for other in self._factors(rule, candidate))
        }
