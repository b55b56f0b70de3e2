"""A model's training loss on some examples, with no dropout and no update."""

import jax
import numpy as np
from jax.sharding import Mesh

from compgen.models.axes import replicated
from compgen.models.network import LanguageModel, Weights
from compgen.training import hosts
from compgen.training.feed import Corpus, Feed


def mean_loss(
    model: LanguageModel, weights: Weights, corpus: Corpus, mesh: Mesh, max_tokens: int
) -> float:
    count = len(corpus.inputs)
    size = min(count, max(64, 4 * mesh.size))
    feed = Feed(corpus, model, mesh, batch_size=size, seed=0, max_tokens=max_tokens)
    loss = jax.jit(lambda w, batch: model.bind(w).loss(batch, None), out_shardings=replicated(mesh))
    sums = np.zeros(2)
    with jax.set_mesh(mesh):
        for start in range(0, count, size):
            hosts.alive()
            for batch in feed.pack(np.arange(start, min(start + size, count))):
                sums += jax.device_get(loss(weights, batch))
    return float(sums[0] / sums[1])
