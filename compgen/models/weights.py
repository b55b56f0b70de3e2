"""Putting a network's weights on a mesh: shapes, then shardings, then allocation."""

import functools
import zlib
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding

from compgen.models.axes import partition
from compgen.models.network import Network, Weights

# The shape, type and sharding of each array that is wanted.
Layout = Mapping[str, jax.ShapeDtypeStruct]

# Reads a part of the named parameter.
Reader = Callable[[str, tuple[slice, ...]], np.ndarray]


def layout(network: Network, mesh: Mesh) -> dict[str, jax.ShapeDtypeStruct]:
    placed = {}
    for name, parameter in network.parameters().items():
        value = parameter.get_value()
        sharding = NamedSharding(mesh, partition(parameter.axes, value.shape, mesh))
        placed[name] = jax.ShapeDtypeStruct(value.shape, value.dtype, sharding=sharding)
    return placed


def mesh_of(wanted: Layout) -> Mesh:
    return next(iter(wanted.values())).sharding.mesh


def held_in(dtype: str, network: Network, wanted: Layout) -> dict[str, jax.ShapeDtypeStruct]:
    """With the large matrices in `dtype`, for weights that do not learn. Small ones stay exact."""
    declared = network.parameters()
    return {
        name: array.update(dtype=jnp.dtype(dtype)) if any(declared[name].axes) else array
        for name, array in wanted.items()
    }


def in_float32(wanted: Layout) -> dict[str, jax.ShapeDtypeStruct]:
    return {name: array.update(dtype=np.dtype("float32")) for name, array in wanted.items()}


def cast(weights: Weights, wanted: Layout) -> Weights:
    """It empties `weights`, so that no second model is held."""
    return {name: weights.pop(name).astype(array.dtype) for name, array in wanted.items()}


def read_shards(read: Reader, wanted: Layout) -> Weights:
    """Each host reads only the parts that its own devices hold."""

    def place(name: str, array: jax.ShapeDtypeStruct) -> jax.Array:
        return jax.make_array_from_callback(
            array.shape,
            array.sharding,
            lambda index: np.ascontiguousarray(read(name, index or ()), array.dtype),
        )

    return {name: place(name, array) for name, array in wanted.items()}


def zeros(wanted: Layout) -> Weights:
    return _zeros(tuple(wanted.items()))()


@functools.lru_cache(8)
def _zeros(wanted: tuple[tuple[str, jax.ShapeDtypeStruct], ...]) -> Callable[[], Weights]:
    return jax.jit(
        lambda: {name: jnp.zeros(array.shape, array.dtype) for name, array in wanted},
        out_shardings={name: array.sharding for name, array in wanted},
    )


def random_weights(network: Network, wanted: Layout, seed: int) -> Weights:
    """Fresh weights. They depend on the seed and their names, and not on the mesh."""
    declared = network.parameters()
    return {
        name: _normal(array)(
            np.array([seed, zlib.crc32(name.encode())], np.uint32),
            declared[name].mean,
            declared[name].std,
        )
        for name, array in wanted.items()
    }


@functools.cache
def _normal(like: jax.ShapeDtypeStruct) -> Callable[..., jax.Array]:
    def draw(words: jax.Array, mean: float, std: float) -> jax.Array:
        key = jax.random.wrap_key_data(words, impl="threefry2x32")
        return (mean + std * jax.random.normal(key, like.shape)).astype(like.dtype)

    return jax.jit(draw, out_shardings=like.sharding)
