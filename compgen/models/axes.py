"""Each array names its axes once; this table maps the names to the mesh."""

import math
from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

MESH_AXES = ("data", "fsdp", "tensor")

_RULES: dict[str | None, tuple[str, ...]] = {
    "batch": ("data", "fsdp"),
    "embed": ("fsdp",),
    "heads": ("tensor",),
    "mlp": ("tensor",),
    "vocab": ("tensor",),
    None: (),
}


def partition(
    axes: Sequence[str | None], shape: Sequence[int], mesh: Mesh | AbstractMesh
) -> PartitionSpec:
    """How to split an array. An axis that the mesh does not divide evenly stays whole."""
    return PartitionSpec(
        *(
            _RULES[axis] or None
            if size % math.prod(mesh.shape[name] for name in _RULES[axis]) == 0
            else None
            for axis, size in zip(axes, shape, strict=True)
        )
    )


def constrain(x: jax.Array, *axes: str | None) -> jax.Array:
    """Tells the partitioner how an activation lies on the current mesh."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.size <= 1:
        return x
    return jax.lax.with_sharding_constraint(x, partition(axes, x.shape, mesh))


def batch_shards(mesh: Mesh) -> int:
    """Into how many parts a batch's rows are divided."""
    return math.prod(mesh.shape[name] for name in _RULES["batch"])


def rows_sharding(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(_RULES["batch"]))


def from_host(value: np.ndarray, sharding: NamedSharding) -> jax.Array:
    """Every host has the whole `value`, and places its own devices' parts."""
    return jax.make_array_from_callback(value.shape, sharding, value.__getitem__)


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())
