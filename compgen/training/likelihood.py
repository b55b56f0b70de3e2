"""How likely a model finds given targets, with no dropout and no update."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from compgen.models.axes import batch_shards, from_host, replicated, rows_sharding
from compgen.models.network import Batch, LanguageModel, Weights
from compgen.training import hosts, packing
from compgen.training.corpus import Table
from compgen.training.mesh import Placement

Ids = Sequence[np.ndarray]


class Likelihood:
    """Each example has a row to itself. Shapes are rounded up, so that calls share programs."""

    def __init__(self, model: LanguageModel, placement: Placement) -> None:
        def by_row(weights: Weights, batch: Batch) -> jax.Array:
            losses = model.bind(weights).token_losses(batch, None)
            return -(losses * (batch["targets"]["segments"] > 0)).sum(axis=1)

        def summed(weights: Weights, batch: Batch) -> tuple[jax.Array, jax.Array]:
            return model.bind(weights).loss(batch, None)

        self._model, self._placement = model, placement
        self._by_row = jax.jit(by_row, out_shardings=replicated(placement.mesh))
        self._summed = jax.jit(summed, out_shardings=replicated(placement.mesh))

    def log_probabilities(self, weights: Weights, inputs: Ids, targets: Ids) -> list[float]:
        """Returns each target's, which is -inf if the model can't write one of its tokens."""
        found = np.zeros(len(inputs))
        for examples, values in self._run(self._by_row, weights, inputs, targets):
            found[examples] = values[: len(examples)]
        if allowed := set(self._model.output_tokens):
            found[[not allowed.issuperset(ids.tolist()) for ids in targets]] = -np.inf
        return found.tolist()

    def mean_loss(self, weights: Weights, inputs: Ids, targets: Ids) -> float:
        sums = [values for _, values in self._run(self._summed, weights, inputs, targets)]
        total, count = np.sum(sums, axis=0, dtype=float)
        return float(total / count)

    def _run(
        self, program: Callable[..., Any], weights: Weights, inputs: Ids, targets: Ids
    ) -> Iterator[tuple[np.ndarray, Any]]:
        mesh, table = self._placement.mesh, Table(map(self._model.lanes, inputs, targets))
        shards, classes = batch_shards(mesh), defaultdict(list)
        for number, total in enumerate(table.lengths.sum(axis=1).tolist()):
            classes[max(total, 64).bit_length()].append(number)
        for members in classes.values():
            lengths = list(map(_rounded, table.lengths[members].max(axis=0).tolist()))
            enough = 4 ** math.ceil(math.log(math.ceil(len(members) / shards), 4))
            rows = shards * min(enough, max(self._placement.micro_batch_tokens // sum(lengths), 1))
            shape = packing.Shape(rows, dict(zip(table.features, lengths, strict=True)))
            for examples in np.split(np.array(members), range(rows, len(members), rows)):
                hosts.alive()
                arrays = packing.fill(table, examples, np.arange(len(examples)), shape, 1)
                batch = jax.tree.map(lambda x: from_host(x[0], rows_sharding(mesh)), arrays)
                with jax.set_mesh(mesh):
                    values = program(weights, batch)
                yield examples, jax.device_get(values)


def _rounded(length: int) -> int:
    """Up to a power of two, or for long rows to a multiple of 256."""
    return min(2 ** (max(length, 16) - 1).bit_length(), -(-length // 256) * 256)
