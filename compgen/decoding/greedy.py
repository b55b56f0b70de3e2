"""Greedy search of one batch, as one loop on the devices."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Int

from compgen.decoding.outputs import Found, Output
from compgen.models.axes import replicated
from compgen.models.network import LanguageModel, Weights


class Greedy:
    def __init__(self, model: LanguageModel, mesh: Mesh, stop_ids: Sequence[int]) -> None:
        self._stop_ids = tuple(stop_ids)
        self._search = jax.jit(
            functools.partial(_search, model, self._stop_ids),
            static_argnames="room",
            out_shardings=replicated(mesh),  # So every host sees which rows need more room.
        )

    def __call__(
        self,
        weights: Weights,
        inputs: jax.Array,
        lengths: jax.Array,
        *,
        rows: int,
        steps: int,
        room: int,
    ) -> list[Found]:
        """For each of the first `rows`; the others are padding."""
        tokens = np.asarray(self._search(weights, inputs, lengths, steps, room=room))
        found = []
        for written in tokens[:rows, :steps]:
            ends = np.flatnonzero(np.isin(written, self._stop_ids))
            output = Output(written[: ends[0] + 1], True) if len(ends) else Output(written, False)
            found.append(Found([output], output.finished))
        return found


def _search(
    model: LanguageModel,
    stop_ids: tuple[int, ...],
    weights: Weights,
    inputs: Int[Array, "batch length"],
    lengths: Int[Array, " batch"],
    steps: Int[Array, ""],
    room: int,
) -> Int[Array, "batch room"]:
    """Rows of length 0 are padding. What follows a row's stop token means nothing."""
    model = model.bind(weights)
    cache, token = model.prefill(inputs, lengths, room)

    def unfinished(carry: tuple) -> jax.Array:
        index, _, _, done, _ = carry
        return (index < steps) & ~done.all()

    def advance(carry: tuple) -> tuple:
        index, cache, token, done, written = carry
        cache, logits = model.step(cache, token, index)
        token = jnp.argmax(logits, axis=-1).astype(jnp.int32)
        done |= jnp.isin(token, jnp.array(stop_ids))
        return index + 1, cache, token, done, written.at[:, index].set(token)

    written = jnp.full((len(inputs), room), -1, jnp.int32)
    start = (jnp.int32(0), cache, token, lengths == 0, written)
    return jax.lax.while_loop(unfinished, advance, start)[-1]
