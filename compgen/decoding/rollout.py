"""Greedy search for a recurrent model: one jitted loop a batch, with no word from the host."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Int

from compgen.decoding.batches import batches
from compgen.decoding.outputs import Found, Output
from compgen.decoding.sizes import Size
from compgen.models.axes import batch_shards, from_host, replicated, rows_sharding
from compgen.models.network import LanguageModel, Weights


class Rollout:
    def __init__(self, model: LanguageModel, mesh: Mesh, stop_ids: Sequence[int]) -> None:
        self._model, self._shards = model, batch_shards(mesh)
        self._stop_ids = frozenset(stop_ids)
        self._place = functools.partial(from_host, sharding=rows_sharding(mesh))
        self._roll = jax.jit(
            functools.partial(_roll, model, tuple(stop_ids)),
            static_argnames="steps",
            out_shardings=replicated(mesh),
        )

    def __call__(
        self, weights: Weights, inputs: Mapping[int, np.ndarray], size: Size
    ) -> Iterator[dict[int, Found]]:
        """What each batch finds."""
        for numbers, *arrays in batches(self._model, inputs, size.rows * self._shards, size.length):
            written = np.asarray(self._roll(weights, *map(self._place, arrays), steps=size.steps))
            yield {n: self._found(row[row >= 0]) for n, row in zip(numbers, written, strict=False)}

    def _found(self, tokens: np.ndarray) -> Found:
        finished = int(tokens[-1]) in self._stop_ids
        return Found([Output(tokens, finished)], finished)


def _roll(
    model: LanguageModel,
    stop_ids: tuple[int, ...],
    weights: Weights,
    inputs: Int[Array, "batch length"],
    lengths: Int[Array, " batch"],
    openings: Int[Array, " batch"],
    steps: int,
) -> Int[Array, "batch steps"]:
    """-1 after an output's end."""
    bound = model.bind(weights)

    def step(loop: Any) -> Any:
        index, live, cache, token, written = loop
        cache, logits = bound.step(cache, token[:, None], jnp.full_like(token, index))
        token = jnp.argmax(logits[:, 0], axis=-1)
        written = written.at[:, index].set(jnp.where(live, token, -1))
        return index + 1, live & ~jnp.isin(token, np.array(stop_ids)), cache, token, written

    cache, written = bound.prefill(inputs, lengths, steps), jnp.full((len(inputs), steps), -1)
    first = (0, lengths > 0, cache, openings, written)
    return jax.lax.while_loop(lambda loop: (loop[0] < steps) & loop[1].any(), step, first)[-1]
