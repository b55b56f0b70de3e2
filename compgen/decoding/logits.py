"""Choosing among a step's logits, on the devices."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

FAILED = -1  # In a token's place: none that is allowed has a finite logit.

_BLOCK = 128


def allow(
    logits: Float[Array, "rows vocab"], mask: Int[Array, "rows words"]
) -> Float[Array, "rows vocab"]:
    """Token t is allowed by bit t % 32 of word t // 32."""
    bits = (mask[..., None] >> jnp.arange(32)) & 1
    return jnp.where(bits.reshape(len(mask), -1)[:, : logits.shape[1]], logits, -jnp.inf)


def likeliest(logits: Float[Array, "*rows vocab"]) -> Int[Array, "*rows"]:
    """As argmax, which a CPU takes a value at a time. A plain maximum finds the block first."""
    if logits.shape[-1] % _BLOCK:
        return jnp.argmax(logits, axis=-1)
    blocks = logits.reshape(*logits.shape[:-1], -1, _BLOCK)
    block = jnp.argmax(blocks.max(axis=-1), axis=-1)
    within = jnp.take_along_axis(blocks, block[..., None, None], axis=-2)[..., 0, :]
    return block * _BLOCK + jnp.argmax(within, axis=-1)


def top(
    count: int, logits: Float[Array, "rows vocab"], mask: Int[Array, "rows words"] | None
) -> tuple[Float[Array, "rows count"], Int[Array, "rows count"]]:
    """The log-probabilities and the ids of the best allowed tokens."""
    best, ids = jax.lax.top_k(logits if mask is None else allow(logits, mask), count)
    return best - jax.nn.logsumexp(logits, axis=-1, keepdims=True), ids
