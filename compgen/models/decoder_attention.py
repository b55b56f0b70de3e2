"""Rotary positions, and attention in which a group of query heads shares its keys and values."""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from compgen.models.layers import LENGTH_AXES, Dropout, KeysAndValues

if TYPE_CHECKING:
    from compgen.models.decoder import Decoder

_HIDDEN = -1e30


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


def _scores(query: jax.Array, key: jax.Array) -> Float[Array, "batch kv_heads group q k"]:
    grouped = query.reshape(*key.shape[:2], -1, *query.shape[2:])
    return jnp.einsum("bngqd,bndk->bngqk", grouped, key, preferred_element_type=jnp.float32)


def _mix(weights: jax.Array, value: jax.Array) -> Float[Array, "batch kv_heads group q head"]:
    weights = weights.astype(value.dtype)
    return jnp.einsum("bngqk,bnkd->bngqd", weights, value, preferred_element_type=jnp.float32)


def attend(
    query: Float[Array, "batch heads q head"],
    memory: KeysAndValues,
    visible: Bool[Array, "batch q k"],
    dropout: Dropout,
) -> Float[Array, "batch heads q head"]:
    """`query` is already scaled."""
    scores = jnp.where(visible[:, None, None], _scores(query, memory[0]), _HIDDEN)
    mixed = _mix(dropout(jax.nn.softmax(scores)), memory[1])
    return mixed.reshape(query.shape).astype(query.dtype)


def attend_in_blocks(
    query: Float[Array, "batch heads q head"], memory: KeysAndValues, start: Int[Array, ""]
) -> Float[Array, "batch heads q head"]:
    """Causal attention of the tokens from `start`, which is a multiple of their number.

    The softmax is summed a block of keys at a time (Milakov and Gimelshein, 2018), so later keys
    are never touched, and only the queries' own block needs a mask.
    """
    size = query.shape[2]

    def block(first: jax.Array) -> list[jax.Array]:
        return [
            jax.lax.dynamic_slice_in_dim(part, first, size, axis)
            for part, axis in zip(memory, LENGTH_AXES, strict=True)
        ]

    def add_block(number: jax.Array, sums: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        peak, total, mixed = sums
        key, value = block(number * size)
        scores = _scores(query, key)
        higher = jnp.maximum(peak, scores.max(axis=-1, keepdims=True))
        weights, fade = jnp.exp(scores - higher), jnp.exp(peak - higher)
        total = fade * total + weights.sum(axis=-1, keepdims=True)
        return higher, total, fade * mixed + _mix(weights, value)

    key, value = block(start)
    scores = jnp.where(np.tri(size, dtype=bool), _scores(query, key), _HIDDEN)
    peak = scores.max(axis=-1, keepdims=True)
    weights = jnp.exp(scores - peak)
    own = (peak, weights.sum(axis=-1, keepdims=True), _mix(weights, value))
    _, total, mixed = jax.lax.fori_loop(0, start // size, add_block, own)
    return (mixed / total).reshape(query.shape).astype(query.dtype)
