"""A model's training loss on some examples, with no dropout and no update."""

import jax
import jax.numpy as jnp
import numpy as np

from compgen.models.axes import replicated
from compgen.models.network import LanguageModel, Weights
from compgen.training import hosts
from compgen.training.corpus import Corpus
from compgen.training.feed import Feed
from compgen.training.mesh import Placement
from compgen.training.step import Batches


def mean_loss(
    model: LanguageModel, weights: Weights, corpus: Corpus, placement: Placement
) -> float:
    def summed(weights: Weights, batches: Batches) -> jax.Array:
        sums = jnp.zeros(2)
        for bucket, ends in zip(batches.buckets, batches.ends, strict=True):

            def add(number: jax.Array, sums: jax.Array, bucket: object = bucket) -> jax.Array:
                batch = jax.tree.map(lambda array: array[number], bucket)
                return sums + jnp.stack(model.bind(weights).loss(batch, None))

            sums = jax.lax.fori_loop(0, ends.max(), add, sums)
        return sums

    count, mesh = len(corpus.inputs), placement.mesh
    size = min(count, max(64, 4 * mesh.size))
    feed = Feed(corpus, model, placement, batch_size=size, seed=0)
    steps = np.split(np.arange(count), range(size, count, size))
    program, sums = jax.jit(summed, out_shardings=replicated(mesh)), np.zeros(2)
    with jax.set_mesh(mesh):
        for start in range(0, len(steps), feed.steps_per_dispatch):
            hosts.alive()
            batches = feed.pack(steps[start : start + feed.steps_per_dispatch])
            sums += jax.device_get(program(weights, batches))
    return float(sums[0] / sums[1])
