"""The latent-state model and its sampler, against an enumeration of every derivation."""

import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from compgen.csl import fitting, forests, sampling
from compgen.csl.model import ROOT, Model, first_contexts
from compgen.csl.rules import Rule, RuleSet, fill
from compgen.csl.settings import Recipe
from compgen.csl.spelling import Spelling
from compgen.csl.target_types import Typing
from compgen.errors import UserError
from compgen.forms.grammars import notation

SPELLING = Spelling.of([], "(),")
GRAMMAR = RuleSet(
    SPELLING.read(
        """
        a ### x
        a ### y
        a a ### f ( x , x )
        NT_1 NT_2 ### f ( NT_2 , NT_1 )
        NT_1 a ### f ( NT_1 , NT_1 )
        """,
        "rules",
    )
)
FIRST = first_contexts(GRAMMAR)
LOGITS = tuple(np.random.default_rng(0).normal(size=s) for s in ((FIRST[-1], 3), (3, 5)))
MODEL = Model(GRAMMAR, *LOGITS)


def derivations(table, context, depth):
    """Each one that is at most this deep: its pair and its probability."""
    for number, rule in enumerate(GRAMMAR.rules):
        if depth or not rule.arity:
            slots = range(FIRST[number], FIRST[number + 1])
            for children in itertools.product(*(derivations(table, s, depth - 1) for s in slots)):
                pair = Rule(*(fill(rule[side], [c[0][side] for c in children]) for side in (0, 1)))
                yield pair, table(context)[number] * np.prod([c[1] for c in children])


SHORT = [(pair, p) for pair, p in derivations(MODEL.table(), ROOT, 2) if len(pair.source) <= 3]


def test_likelihoods_sum_over_derivations():
    expected = collections.Counter()
    for pair, probability in SHORT:
        expected[pair] += probability
    assert len(expected) < len(SHORT)
    batch = fitting.Batch(forests.build(GRAMMAR, list(expected)), FIRST[-1], len(GRAMMAR.rules))
    found = np.exp(batch.log_likelihoods(np.concatenate([LOGITS[0], LOGITS[1].T])))
    assert found == pytest.approx(list(expected.values()), rel=1e-4)


def test_training_takes_the_steps_of_optaxs_adam_on_jaxs_gradient():
    pairs = sorted({pair for pair, _ in SHORT})[::3] * 2
    # A derivation's probability is a product of the table's cells, so powers of 2 count each cell.
    cells = np.eye(FIRST[-1] * 5).reshape(-1, FIRST[-1], 5)
    powers = [[p for _, p in derivations((1 + cell).__getitem__, ROOT, 2)] for cell in cells]
    derived = [pair for pair, _ in derivations(MODEL.table(), ROOT, 2)]
    sums = np.array([[pair == other for other in derived] for pair in pairs], float)

    def loss(logits):
        table = jax.nn.softmax(logits[0]) @ jax.nn.softmax(logits[1])
        return -jnp.log(sums @ jnp.exp(jnp.log(table).ravel() @ np.log2(powers))).mean()

    generator, adam = np.random.default_rng(0), optax.adam(0.05)
    generator.permutation(len(pairs))
    logits = tuple(generator.normal(0, 0.05, table.shape) for table in LOGITS)
    state, gradient = adam.init(logits), jax.jit(jax.grad(loss))
    for _ in range(20):
        updates, state = adam.update(gradient(logits), state)
        logits = optax.apply_updates(logits, updates)
    model = fitting.fit(GRAMMAR, pairs, Recipe(states=3, steps=20))
    assert model.state_logits == pytest.approx(np.asarray(logits[0]), abs=1e-3)
    assert model.rule_logits == pytest.approx(np.asarray(logits[1]), abs=1e-3)


def test_a_prediction_is_the_likeliest_derivations():
    for source in {pair.source for pair, _ in SHORT}:
        best = max((p, pair.target) for pair, p in SHORT if pair.source == source)
        assert MODEL.predict(source) == best[1]
    assert MODEL.predict(SPELLING.vocabulary.encode(["a", "b"])) is None


def test_training_finds_the_frequencies():
    x, y = SPELLING.read("a ### x\na ### y", "rules")
    table = fitting.fit(GRAMMAR, [x, y, y, y], Recipe(steps=300)).table()(ROOT)
    assert table[[GRAMMAR.numbers[x], GRAMMAR.numbers[y]]] == pytest.approx([0.25, 0.75], abs=0.01)


def test_samples_follow_the_table_with_its_temperature_and_bias():
    states = np.exp(LOGITS[0] / 2)
    rules = np.exp(LOGITS[1] / 2 + [1.5 * (rule.arity == 2) for rule in GRAMMAR.rules])
    table = (states / states.sum(1, keepdims=True)) @ (rules / rules.sum(1, keepdims=True))
    # At a depth of 1, the root has a slot and its children have none.
    table *= [[(rule.arity > 0) == (row == ROOT) for rule in GRAMMAR.rules] for row in range(4)]
    expected = collections.Counter()
    for pair, probability in derivations(lambda row: table[row] / table[row].sum(), ROOT, 1):
        expected[pair] += probability
    recipe = Recipe(temperature=2, depth_bias=1.5, max_depth=1)
    drawn = collections.Counter(sampling.sample(MODEL, None, recipe, 20_000, (99, 99)))
    assert {pair: drawn[pair] / 20_000 for pair in expected} == pytest.approx(expected, abs=0.01)


def test_samples_obey_the_target_grammar():
    grammar = notation.read("ROOT => f ( ##A , ##B )\nB => y\nA => x\nA => ##ROOT", "types")
    drawn = sampling.sample(MODEL, Typing(grammar, SPELLING.vocabulary), Recipe(), 500, (40, 99))
    targets = {SPELLING.texts(pair)[1] for pair in drawn}
    assert len(targets) > 2
    assert all(map(grammar.accepts, targets))
    with pytest.raises(UserError, match="0 valid samples"):
        impossible = Typing(notation.read("ROOT => z", "types"), SPELLING.vocabulary)
        sampling.sample(MODEL, impossible, Recipe(), 1, (40, 99))
