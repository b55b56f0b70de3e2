"""Drafts for speculative decoding, from an n-gram model that learns on the device as it goes.

Programs are mostly brackets and the pieces of a few names, so most drafts are right. A draft only
decides what the model is asked, and never what it answers. So the counts can be kept in hash
tables whose collisions go unnoticed. Every function here is of one shard.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

_ORDERS = np.array([1, 2, 4, 8])
_HISTORY = 8
_BITS = 18  # Of an index into a table.
_TOKEN_BITS = 19  # A larger id is drafted wrongly, which only costs time.

# [history, orders]: what each token of a history is multiplied by in the hash of each context.
_FACTORS = np.random.default_rng(0).integers(2**32, size=(_HISTORY, len(_ORDERS)), dtype=np.uint32)
_FACTORS = (_FACTORS | 1) * (np.arange(_HISTORY, 0, -1)[:, None] <= _ORDERS)


class Ngrams(NamedTuple):
    """Sums and maxima alone, so that the order in which a device writes them does not matter."""

    contexts: jax.Array  # How often each was seen.
    pairs: jax.Array  # How often a token followed a context.
    commonest: jax.Array  # Of a context's followers: its count in the high bits, and then its id.
    learned: jax.Array  # How many tokens.


def empty() -> Ngrams:
    table = jnp.zeros(2**_BITS, jnp.int32)
    return Ngrams(table, table, table, jnp.zeros((), jnp.int32))


def forget_if_full(ngrams: Ngrams) -> Ngrams:
    return jax.tree.map(lambda x: jnp.where(ngrams.learned > 2**_BITS // 4, 0, x), ngrams)


def learn(
    ngrams: Ngrams,
    tokens: Int[Array, "rows length"],
    places: Int[Array, "rows new"],
    real: Bool[Array, "rows new"],
) -> Ngrams:
    """Counts the tokens at the `real` ones of `places`."""
    hashes = _hashes(history(tokens, places))
    following = jnp.take_along_axis(tokens, places, axis=1, mode="clip")[..., None]
    context, pair = _index(hashes), _index(hashes, following)
    ones = jnp.broadcast_to(real[..., None], hashes.shape).astype(jnp.int32)
    pairs = ngrams.pairs.at[pair].add(ones)
    count = jnp.minimum(pairs[pair], 2 ** (31 - _TOKEN_BITS) - 1)
    entry = ones * (count << _TOKEN_BITS | following % 2**_TOKEN_BITS)
    return Ngrams(
        ngrams.contexts.at[context].add(ones),
        pairs,
        ngrams.commonest.at[context].max(entry),
        ngrams.learned + real.sum(),
    )


def history(
    tokens: Int[Array, "rows length"], places: Int[Array, "rows new"]
) -> Int[Array, "rows new history"]:
    """The tokens before each place. Before a row's start they are -1."""
    sources = places[..., None] + jnp.arange(-_HISTORY, 0)
    found = jnp.take_along_axis(tokens[:, None], sources, axis=2, mode="clip")
    return jnp.where(sources >= 0, found, -1)


def draft(
    ngrams: Ngrams, before: Int[Array, "rows history"], count: int
) -> tuple[Int[Array, "rows count"], Float[Array, "rows count"]]:
    """The likeliest next tokens, and for each the chance that it and all before it are right."""

    def guess(before: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        hashes = _hashes(before)
        seen, commonest = ngrams.contexts[_index(hashes)], ngrams.commonest[_index(hashes)]
        longest = jnp.argmax((seen > 0) * _ORDERS, axis=1, keepdims=True)
        token = jnp.take_along_axis(commonest, longest, axis=1) % 2**_TOKEN_BITS
        hits, chance = (
            jnp.minimum(ngrams.pairs[_index(hashes, token)], seen),
            jnp.zeros(len(before)),
        )
        for order in range(len(_ORDERS)):  # Each context is smoothed by the one that is shorter.
            chance = (hits[:, order] + chance) / (seen[:, order] + 1)
        return jnp.concatenate([before[:, 1:], token], axis=1), (token[:, 0], chance)

    tokens, chances = jax.lax.scan(guess, before, length=count)[1]
    return tokens.T, jnp.cumprod(chances.T, axis=1)


def allot(chances: Float[Array, "rows count"], budget: jax.Array) -> Int[Array, " rows"]:
    """How many of each row's drafts are among the `budget` likeliest."""
    ranks = jnp.argsort(jnp.argsort(-chances.ravel(), stable=True)).reshape(chances.shape)
    return ((ranks < budget) & (chances > 0)).sum(axis=1)


def _hashes(before: Int[Array, "*rows history"]) -> Int[Array, "*rows orders"]:
    return ((before + 2).astype(jnp.uint32)[..., None] * _FACTORS).sum(axis=-2, dtype=jnp.uint32)


def _index(hashes: jax.Array, following: jax.Array | int = 0) -> jax.Array:
    mixed = (hashes ^ (hashes >> 15)) + jnp.asarray(following).astype(jnp.uint32)
    return ((mixed * np.uint32(2654435761)) >> (32 - _BITS)).astype(jnp.int32)
