"""Running a network's identical layers: one after another, or under `lax.scan`.

For a scan, the layers' arrays of one name are stacked along a new first axis, and "all" takes the
place of the layer's number: "encoder/layers/all/mlp/up/kernel". Only a training loop's state is
held like that. Checkpoints, decoding and each rule of the optimizer see a layer at a time.
"""

import collections
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
from flax import nnx
from jax.sharding import NamedSharding, PartitionSpec

# What the backward pass computes again: nothing, all but the products with weights, or everything.
Remat = bool | Literal["dots"]

_NUMBERED = re.compile(r"\blayers/(\d+)/")
_STACKED = "layers/all/"


class Stacked(nnx.Module):
    """Stands for a list of layers, as one layer whose arrays have an axis more."""

    def __init__(self, layers: nnx.List) -> None:
        self.all = layers[0]
        self.depth = len(layers)

    def __len__(self) -> int:
        return self.depth


def _call(layer: Callable[..., Any], *arguments: Any) -> Any:
    return layer(*arguments)


@functools.cache
def layer_caller(remat: Remat, *, in_scan: bool = False) -> Callable[..., Any]:
    """Calls `layer(*arguments)`. Being jitted, it traces a stack's identical layers only once."""
    if not remat:
        return jax.jit(_call)
    kept = jax.checkpoint_policies.dots_with_no_batch_dims_saveable if remat == "dots" else None
    return jax.jit(jax.checkpoint(_call, policy=kept, prevent_cse=not in_scan))


def run_layers(
    layers: nnx.List | Stacked,
    x: jax.Array,
    arguments: Callable[[Any], tuple[Any, ...]],
    by_layer: Any,
    remat: Remat,
) -> jax.Array:
    """Each layer is called with `x` and with the `arguments` of its own row of `by_layer`."""
    call = layer_caller(remat, in_scan=isinstance(layers, Stacked))

    def apply(x: jax.Array, each: tuple[Any, Any]) -> tuple[jax.Array, None]:
        layer, own = each
        return call(layer, x, *arguments(own)), None

    if isinstance(layers, Stacked):
        return jax.lax.scan(apply, x, (layers.all, by_layer))[0]
    for number, layer in enumerate(layers):
        x, _ = apply(x, (layer, jax.tree.map(lambda rows, n=number: rows[n], by_layer)))
    return x


def stack(arrays: dict[str, Any]) -> dict[str, Any]:
    """Of arrays, or of their layout. It empties `arrays`, so that none is held twice for long."""
    groups: dict[str, dict[int, Any]] = collections.defaultdict(dict)
    stacked = {}
    for name in list(arrays):
        if found := _NUMBERED.search(name):
            groups[_NUMBERED.sub(_STACKED, name)][int(found[1])] = arrays.pop(name)
        else:
            stacked[name] = arrays.pop(name)
    for name in list(groups):
        parts = [part for _, part in sorted(groups.pop(name).items())]
        like = parts[0]
        sharding = NamedSharding(like.sharding.mesh, PartitionSpec(None, *like.sharding.spec))
        if isinstance(like, jax.ShapeDtypeStruct):
            stacked[name] = like.update(shape=(len(parts), *like.shape), sharding=sharding)
        else:
            stacked[name] = _joiner(sharding)(parts)
    return stacked


def unstack(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `stack`. What is not stacked stays as it is."""
    apart = {}
    for name, array in arrays.items():
        if _STACKED not in name:
            apart[name] = array
            continue
        sharding = NamedSharding(array.sharding.mesh, PartitionSpec(*array.sharding.spec[1:]))
        if isinstance(array, jax.ShapeDtypeStruct):
            parts = [array.update(shape=array.shape[1:], sharding=sharding)] * array.shape[0]
        else:
            parts = _splitter(sharding)(array)
        apart |= {name.replace(_STACKED, f"layers/{n}/"): part for n, part in enumerate(parts)}
    return apart


def map_layers(function: Callable[..., Any], *trees: Mapping[str, Any]) -> Any:
    """Applies a function of dicts of arrays as if none were stacked. It returns a tuple of dicts.

    The function is given some of the names at a time, so it must treat each name on its own.
    """

    def depth(name: str, array: Any) -> int:
        return array.shape[0] if _STACKED in name else 0

    results = []
    for wanted in sorted({depth(*item) for item in trees[0].items()}):
        group = [{n: a for n, a in tree.items() if depth(n, a) == wanted} for tree in trees]
        results.append((jax.vmap(function) if wanted else function)(*group))
    return tuple(dict(collections.ChainMap(*parts)) for parts in zip(*results, strict=True))


@functools.cache
def _joiner(sharding: NamedSharding) -> Callable[..., jax.Array]:
    return jax.jit(jnp.stack, out_shardings=sharding)


@functools.cache
def _splitter(sharding: NamedSharding) -> Callable[..., Any]:
    return jax.jit(jnp.unstack, out_shardings=sharding)
