"""The device side of greedy search: a cache whose rows are refilled, and steps over them."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from compgen.decoding.logits import allow, likeliest
from compgen.models.axes import batch_shards, constrain, from_host, replicated, rows_sharding
from compgen.models.network import LanguageModel, Weights
from compgen.models.slots import Slots

CHOICES = 8  # How many tokens `Pool.choose` picks at once.


@dataclasses.dataclass(frozen=True)
class PoolShape:
    """Of one shard. Each shape is compiled once."""

    rows: int  # Examples under way.
    length: int  # Of the longest input.
    room: int  # For an output.
    window: int  # The most tokens that a step feeds one row,
    budget: int  # and all rows.
    group: int  # The most inputs that are read at once,
    group_tokens: int  # and their most tokens.


class Programs:
    """The jitted functions, which outlive a pool."""

    def __init__(self, model: LanguageModel, mesh: Mesh) -> None:
        self.mesh = mesh
        shards, whole = batch_shards(mesh), replicated(mesh)
        self.empty = jax.jit(functools.partial(_empty, model, shards), static_argnums=0)
        self.admit = jax.jit(functools.partial(_admit, model), static_argnums=0, donate_argnums=2)
        self.step = jax.jit(
            functools.partial(_step, model, whole), static_argnums=0, donate_argnums=2
        )
        self.choose = jax.jit(_choose, out_shardings=whole)


class Pool:
    """Every host makes the same calls, and gets the same answers."""

    def __init__(self, programs: Programs, weights: Weights, shape: PoolShape) -> None:
        self.shape, self.shards = shape, batch_shards(programs.mesh)
        self._programs, self._weights = programs, weights
        self._place = functools.partial(from_host, sharding=rows_sharding(programs.mesh))
        self._cache = programs.empty(shape, weights)
        self._logits: jax.Array | None = None

    def admit(self, groups: Sequence[Mapping[int, np.ndarray]]) -> None:
        """For each shard, the inputs that take over some of its rows."""
        shape = self.shape
        inputs = np.zeros((self.shards, shape.group, shape.length), np.int32)
        lengths = np.zeros((self.shards, shape.group), np.int32)
        rows = np.full_like(lengths, shape.rows)
        for shard, group in enumerate(groups):
            for number, (row, tokens) in enumerate(group.items()):
                inputs[shard, number, : len(tokens)] = tokens
                lengths[shard, number], rows[shard, number] = len(tokens), row
        arrays = map(self._place, (inputs, lengths, rows))
        self._cache = self._programs.admit(shape, self._weights, self._cache, *arrays)

    def step(self, tokens: np.ndarray, counts: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The likeliest token after each of `tokens`, in which each row's `counts` lie in turn."""
        self._logits = None  # So that two steps' are never held at once.
        arrays = map(self._place, (tokens, counts, starts))
        self._cache, self._logits, best = self._programs.step(
            self.shape, self._weights, self._cache, *arrays
        )
        return np.asarray(best)

    def choose(self, places: Sequence[int], masks: np.ndarray) -> list[int]:
        """The likeliest allowed token at some places of the last step, counted over all shards."""
        padded = np.array([*places, *[0] * (CHOICES - len(places))], np.int32)
        arrays = (from_host(array, replicated(self._programs.mesh)) for array in (padded, masks))
        return np.asarray(self._programs.choose(self._logits, *arrays)).tolist()[: len(places)]


def _lay(cache: Any) -> Any:
    """Always the same way, or a program would be compiled again for its own output."""

    def lay(x: jax.Array) -> jax.Array:
        rest = ("heads", None, None) if x.ndim == 4 else (None,) * (x.ndim - 1)
        return constrain(x, "batch", *rest)

    return jax.tree.map(lay, cache)


def _empty(model: LanguageModel, shards: int, shape: PoolShape, weights: Weights) -> Any:
    inputs = jnp.zeros((shards * shape.rows, shape.length), jnp.int32)
    # A row's whole window is written, however little of it is used.
    room = shape.room + shape.window - 1
    like = jax.eval_shape(lambda: model.bind(weights).prefill(inputs, inputs[:, 0], room))
    return _lay(jax.tree.map(jnp.zeros_like, like))


def _admit(
    model: LanguageModel,
    shape: PoolShape,
    weights: Weights,
    cache: Any,
    inputs: Int[Array, "shards group length"],
    lengths: Int[Array, "shards group"],
    rows: Int[Array, "shards group"],
) -> Any:
    shards = len(inputs)
    read = model.bind(weights).prefill(
        inputs.reshape(-1, shape.length), lengths.ravel(), 0, (shards, shape.group_tokens)
    )

    def insert(old: jax.Array, new: jax.Array, rows: jax.Array) -> jax.Array:
        return old.at[(rows, *map(slice, new.shape[1:]))].set(new, mode="drop")

    def insert_by_shard(old: jax.Array, new: jax.Array) -> jax.Array:
        if not new.size:
            return old
        into, parts = (x.reshape(shards, -1, *x.shape[1:]) for x in (old, new))
        return jax.vmap(insert)(into, parts, rows).reshape(old.shape)

    return _lay(jax.tree.map(insert_by_shard, cache, read))


def _step(
    model: LanguageModel,
    whole: jax.sharding.Sharding,
    shape: PoolShape,
    weights: Weights,
    cache: Any,
    tokens: Int[Array, "shards budget"],
    counts: Int[Array, "shards rows"],
    starts: Int[Array, "shards rows"],
) -> tuple[Any, Float[Array, "shards budget vocab"], Int[Array, "shards budget"]]:
    slots = Slots.of_lengths(counts, shape.window, shape.budget)
    cache, logits = model.bind(weights).step(cache, tokens, starts.ravel(), slots)
    return _lay(cache), logits, jax.lax.with_sharding_constraint(likeliest(logits), whole)


def _choose(
    logits: Float[Array, "shards budget vocab"],
    places: Int[Array, " choices"],
    masks: Int[Array, "choices words"],
) -> Int[Array, " choices"]:
    """-1 where no allowed token has a finite logit."""
    allowed = allow(logits.reshape(-1, logits.shape[-1])[places], masks)
    return jnp.where(jnp.isfinite(allowed.max(axis=-1)), jnp.argmax(allowed, axis=-1), -1)
