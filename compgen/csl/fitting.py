"""Training the latent-state model: Adam on the likelihood of the training pairs."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from compgen.csl import forests
from compgen.csl.model import Model, first_contexts
from compgen.csl.rules import Rule, RuleSet
from compgen.csl.settings import Recipe

_BATCH = 256
_TINY = 1e-30

Logits = tuple[Float[Array, "contexts states"], Float[Array, "states rules"]]


def fit(grammar: RuleSet, pairs: Sequence[Rule], recipe: Recipe) -> Model:
    """Each of `pairs` must have a derivation."""
    generator = np.random.default_rng(recipe.seed)
    parts = np.array_split(generator.permutation(len(pairs)), -(-len(pairs) // _BATCH))
    batches, widths = forests.build([[pairs[row] for row in part] for part in parts], grammar)
    shapes = (first_contexts(grammar)[-1], recipe.states), (recipe.states, len(grammar.rules))
    start = tuple(generator.normal(0, 0.05, shape).astype(np.float32) for shape in shapes)
    adam = optax.adam(recipe.learning_rate)

    def loss(logits: Logits, batch: forests.Forests) -> jax.Array:
        return -log_likelihoods(logits, batch, widths).sum() / (batch.roots > 0).sum()

    @jax.jit
    def train(logits: Logits, batches: forests.Forests) -> Logits:
        def step(number: jax.Array, state: tuple[Logits, Any]) -> tuple[Any, Any]:
            logits, slots = state
            batch = jax.tree.map(lambda array: array[number % len(parts)], batches)
            updates, slots = adam.update(jax.grad(loss)(logits, batch), slots)
            return optax.apply_updates(logits, updates), slots

        return jax.lax.fori_loop(0, recipe.steps, step, (logits, adam.init(logits)))[0]

    return Model(grammar, *(np.asarray(table, np.float64) for table in train(start, batches)))


def log_likelihoods(
    logits: Logits, batch: forests.Forests, widths: Sequence[int]
) -> Float[Array, " pairs"]:
    """log p(source, target), summed over derivations; 0 for padding."""
    states, rules = jax.nn.softmax(logits[0]), jax.nn.softmax(logits[1]).T
    choices = jnp.log((states[batch.choices[:, 0]] * rules[batch.choices[:, 1]]).sum(1) + _TINY)
    inside = jnp.zeros(1)
    for level, width in zip(batch.levels, widths, strict=True):
        terms = choices[level.choice] + inside[level.children].sum(axis=1)
        peaks = jax.ops.segment_max(jax.lax.stop_gradient(terms), level.use, width + 1)
        sums = jax.ops.segment_sum(jnp.exp(terms - peaks[level.use]), level.use, width + 1)
        inside = jnp.concatenate([inside, (peaks + jnp.log(sums + _TINY))[:width]])
    return inside[batch.roots]
