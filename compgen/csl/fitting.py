"""Training the latent-state model: Adam on the likelihood of the training pairs.

The gradient comes from the inside-outside algorithm, in NumPy. The tables are so small that JAX
spent longer compiling a step than all the steps take here, and its result depended on the device.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from compgen.csl import cores, forests
from compgen.csl.model import Model, first_contexts
from compgen.csl.rules import Rule, RuleSet
from compgen.csl.settings import Recipe

_BATCH = 256
_TINY = 1e-30
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
# Added to every gradient. It moves nothing, and keeps squares from being subnormal, which is slow.
_FLOOR = 1e-17


def fit(grammar: RuleSet, pairs: Sequence[Rule], recipe: Recipe) -> Model:
    """Each of `pairs` must have a derivation."""
    generator = np.random.default_rng(recipe.seed)
    parts = np.array_split(generator.permutation(len(pairs)), -(-len(pairs) // _BATCH))
    rows = [[pairs[row] for row in part] for part in parts[: recipe.steps]]
    contexts, rules = first_contexts(grammar)[-1], len(grammar.rules)
    batches = [
        Batch(forest, contexts, rules)
        for forest in cores.spread(functools.partial(forests.build, grammar), rows)
    ]
    of_states = generator.normal(0, 0.05, (contexts, recipe.states))
    of_rules = generator.normal(0, 0.05, (recipe.states, rules))
    logits = np.concatenate([of_states, of_rules.T]).astype(np.float32, order="C")
    # Adam's two averages, without their factors of 1 - beta.
    first, second = np.zeros_like(logits), np.zeros_like(logits)
    for step in range(1, recipe.steps + 1):
        gradient = batches[(step - 1) % len(batches)].gradient(logits)
        gradient += _FLOOR
        first *= _BETA_1
        first += gradient
        second *= _BETA_2
        second += np.square(gradient, out=gradient)
        scale = math.sqrt((1 - _BETA_2) / (1 - _BETA_2**step))
        change = np.sqrt(second, out=gradient)
        change += _EPSILON / scale
        np.divide(first, change, out=change)
        change *= recipe.learning_rate * (1 - _BETA_1) / (1 - _BETA_1**step) / scale
        logits += change
    return Model(grammar, logits[:contexts].astype(float), logits[contexts:].T.astype(float, "C"))


class Batch:
    """`logits` is [contexts + rules, states]: those of each context's states, then the rules'."""

    def __init__(self, forest: forests.Forest, contexts: int, rules: int) -> None:
        self._forest, self._contexts = forest, contexts
        self._ends = forest.choices + np.array([[0], [contexts]])  # A choice's two rows of logits.
        uses = forest.levels[-1].uses.stop
        self._root_shares = np.bincount(forest.roots, minlength=uses) / len(forest.roots)
        # Each choice links its context to its rule, and its rule to its context.
        choices = np.tile(np.arange(self._ends.shape[1]), 2)
        places = self._ends.ravel(), self._ends[::-1].ravel()
        self._links = scipy.sparse.csr_array((choices, places), shape=(contexts + rules,) * 2)
        self._choice_of_link = self._links.data

    def log_likelihoods(self, logits: np.ndarray) -> np.ndarray:
        """Returns each pair's log p(source, target), summed over its derivations."""
        return self._inside(self._choices(self._tables(logits)))[1][self._forest.roots]

    def gradient(self, logits: np.ndarray) -> np.ndarray:
        """Returns the gradient of the mean of the `log_likelihoods`."""
        tables = self._tables(logits)
        choices = self._choices(tables)
        weights = (self._expected_counts(choices) / choices).astype(logits.dtype)
        self._links.data = weights[self._choice_of_link]
        gradient = self._links @ tables
        states, rules = gradient[: self._contexts], gradient[self._contexts :]
        states -= np.einsum("cs,cs->c", states, tables[: self._contexts])[:, None]
        rules -= np.einsum("rs,rs->s", rules, tables[self._contexts :])
        gradient *= tables
        return gradient

    def _tables(self, logits: np.ndarray) -> np.ndarray:
        """Returns p(state | context) and p(rule | state), laid out as the logits are."""
        tables = logits.copy()
        for table, axis in (tables[: self._contexts], 1), (tables[self._contexts :], 0):
            table -= table.max(axis, keepdims=True)
            np.exp(table, out=table)
            table /= table.sum(axis, keepdims=True)
        return tables

    def _choices(self, tables: np.ndarray) -> np.ndarray:
        """Returns p(rule | context) for each choice."""
        return np.einsum("cs,cs->c", *tables.take(self._ends, axis=0)).astype(float) + _TINY

    def _inside(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the log-probability of each term, and of each use."""
        terms, uses = np.log(choices)[self._forest.choice], np.zeros(len(self._root_shares))
        for level in self._forest.levels:
            own = terms[level.terms]
            own += uses[level.children].sum(axis=0)
            uses[level.uses] = np.logaddexp.reduceat(own, level.starts)
        return terms, uses

    def _expected_counts(self, choices: np.ndarray) -> np.ndarray:
        """Returns how often each choice is made in a derivation of one of the pairs, on average."""
        forest, (terms, uses) = self._forest, self._inside(choices)
        counts, of_uses = np.exp(terms - uses[forest.use]), self._root_shares.copy()
        for level in reversed(forest.levels):
            own = counts[level.terms]
            own *= of_uses[forest.use[level.terms]]
            for children in level.children:
                np.add.at(of_uses, children, own)
        return np.bincount(forest.choice, counts)
