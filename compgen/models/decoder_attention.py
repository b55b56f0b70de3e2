"""Rotary positions, and attention in which a group of query heads shares its keys and values."""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from compgen.models import cache
from compgen.models.layers import KeysAndValues

if TYPE_CHECKING:
    from compgen.models.decoder import Decoder


def frequencies(shape: "Decoder") -> np.ndarray:
    """Radians a token, for each pair of values that turns."""
    turned = int(shape.head_width * shape.rotary_fraction)
    plain = shape.rotary_base ** -(np.arange(0, turned, 2) / turned)
    kept = np.zeros_like(plain)
    if shape.rotary_context:
        turns = shape.rotary_context * plain / (2 * np.pi)
        kept = np.clip((turns - shape.rotary_low) / (shape.rotary_high - shape.rotary_low), 0, 1)
    return (plain * (kept + (1 - kept) / shape.rotary_factor)).astype(np.float32)


class Rotation(NamedTuple):
    cos: jax.Array  # [batch, 1, length, pairs]
    sin: jax.Array

    def __call__(self, x: Float[Array, "batch heads length head"]) -> jax.Array:
        """Value i is paired with value i + pairs, as in transformers' checkpoints."""
        pairs = self.cos.shape[-1]
        a, b, rest = jnp.split(x, [pairs, 2 * pairs], axis=-1)
        turned = [a * self.cos - b * self.sin, b * self.cos + a * self.sin, rest]
        return jnp.concatenate(turned, axis=-1).astype(x.dtype)


def attend(
    query: Float[Array, "batch heads q head"],
    memory: KeysAndValues,
    visible: Bool[Array, "batch q k"],
    kept: Float[Array, "batch heads k"] | None,
) -> Float[Array, "batch q joined"]:
    """`query` is already scaled. `kept` is dropout's mask."""
    scores = jnp.where(visible[:, None, None], cache.scores(query, memory[0]), cache.HIDDEN)
    weights = jax.nn.softmax(scores)
    if kept is not None:
        weights *= kept.reshape(*scores.shape[:3], 1, -1)
    return cache.joined(jnp.einsum("bngqk,bnkd->bngqd", weights.astype(query.dtype), memory[1]))


def attend_in_blocks(
    query: Float[Array, "batch heads q head"], memory: KeysAndValues, start: Int[Array, ""]
) -> Float[Array, "batch q joined"]:
    """Causal attention of the tokens from `start`, which is a multiple of their number.

    The softmax is summed a block of keys at a time, so later keys are never touched, and only the
    queries' own block needs a mask.
    """
    size = query.shape[2]

    def add_block(number: jax.Array, sums: cache.Sums) -> cache.Sums:
        key, value = cache.part(memory, number * size, size)
        return cache.add(sums, cache.scores(query, key), value)

    key, value = cache.part(memory, start, size)
    scores = jnp.where(np.tri(size, dtype=bool), cache.scores(query, key), cache.HIDDEN)
    sums = jax.lax.fori_loop(0, start // size, add_block, cache.add(None, scores, value))
    return sums.result(query.dtype)
