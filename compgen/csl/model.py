"""The latent-state model: how likely a rule is, given the slot that it fills.

p(rule | context) is the sum over states of p(state | context) p(rule | state). A context is a
slot of a rule, or the root.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from compgen.csl.rules import ByEnds, Rule, RuleSet, fill, is_slot, matches

ROOT = 0


def first_contexts(grammar: RuleSet) -> list[int]:
    """The context of each rule's first slot, and last the number of contexts."""
    return list(itertools.accumulate((rule.arity for rule in grammar.rules), initial=ROOT + 1))


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    grammar: RuleSet
    state_logits: np.ndarray  # [contexts, states]
    rule_logits: np.ndarray  # [states, rules]

    def __reduce__(self) -> tuple[Any, ...]:
        """Its caches stay behind when it is sent to a worker."""
        return Model, (self.grammar, self.state_logits, self.rule_logits)

    def table(self, temperature: float = 1.0, bias: float = 0.0) -> Callable[[int], np.ndarray]:
        """A context -> each rule's probability. `bias` favours rules with two slots or more."""
        branching = np.array([rule.arity >= 2 for rule in self.grammar.rules])
        states = scipy.special.softmax(self.state_logits / temperature, axis=1)
        rules = scipy.special.softmax(self.rule_logits / temperature + bias * branching, axis=1)
        return functools.cache(lambda context: states[context] @ rules)

    @functools.cached_property
    def _log_table(self) -> Callable[[int], list[float]]:
        table = self.table()
        return functools.cache(lambda context: np.log(table(context) + 1e-300).tolist())

    @functools.cached_property
    def _first(self) -> list[int]:
        return first_contexts(self.grammar)

    def predict(self, source: str) -> str | None:
        """The target of the likeliest derivation, if there is one."""
        rules = ByEnds(sorted(self.grammar.inside(source), key=lambda rule: is_slot(rule.source)))
        # A stretch -> (the best score under it, a rule's number, the target), for each top rule
        found: dict[str, list[tuple[float, int, str]]] = {}

        def best(context: int, stretch: str) -> tuple[float, str]:
            scores = self._log_table(context)
            return max((score + scores[number], text) for score, number, text in found[stretch])

        def top(rule: Rule, covered: tuple[str, ...]) -> tuple[float, int, str]:
            number = self.grammar.numbers[rule]
            children = [best(self._first[number] + n, part) for n, part in enumerate(covered)]
            target = fill(rule.target, [text for _, text in children])
            return sum(score for score, _ in children), number, target

        def parses(stretch: str) -> list[tuple[float, int, str]]:
            if stretch not in found:
                found[stretch] = []
                wrapped: list[tuple[float, int, str]] = []
                for rule in rules[stretch[0] + stretch[-1]]:
                    ways = [top(rule, covered) for covered in matches(rule.source, stretch, parses)]
                    if ways:
                        (wrapped if is_slot(rule.source) else found[stretch]).append(max(ways))
                found[stretch] += wrapped
            return found[stretch]

        return best(ROOT, source)[1] if parses(source) else None
