"""The one program that trains: some steps, each a sum over micro-batches and an update in place."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from compgen.models.axes import from_host, map_replicas, replicated
from compgen.models.network import Weights
from compgen.models.weights import Layout
from compgen.training.optimizers import Optimizer

# (all the weights, a micro-batch, a key) -> (the summed loss, the weight to divide it by)
Loss = Callable[[Weights, Any, jax.Array], tuple[jax.Array, jax.Array]]


@dataclasses.dataclass
class State:
    """The arrays may be stacked: see models/stacking.py."""

    step: int  # How many are done.
    trainable: Weights
    frozen: Weights
    optimizer: Weights  # By names such as "mu/embedding".


class Batches(NamedTuple):
    """The micro-batches of a dispatch's steps."""

    # For each shape, a tree of arrays [micro-batches, rows, ...].
    buckets: Sequence[Any]
    # [buckets, most steps + 1]: step n has the micro-batches from ends[n] up to ends[n + 1].
    ends: Any


class Report(NamedTuple):
    """An array of each, with a value for each step of a dispatch. All hosts get the same."""

    loss: Any
    gradient_norm: Any
    learning_rate: Any


class _Schedule(NamedTuple):
    """All that differs between the runs that share a program, besides their weights and data."""

    seed: Any
    step: Any  # The first of this dispatch.
    updates: Any  # How many the optimizer has made. A later stage starts it anew.
    count: Any
    learning_rates: Any


class _Sums(NamedTuple):
    gradients: Weights
    loss: jax.Array
    weight: jax.Array


class Step:
    """Needs only shapes until it is called, so it also compiles for hardware that is not there."""

    def __init__(
        self,
        loss: Loss,
        optimizer: Optimizer,
        mesh: Mesh,
        trainable: Layout,
        frozen: Layout,
        first: int = 0,
    ) -> None:
        """The schedule begins at step `first`."""
        self.first = first
        self._loss, self._optimizer, self._mesh = loss, optimizer, mesh
        self._trainable, self._frozen = dict(trainable), dict(frozen)
        self._whole = replicated(mesh)
        self.optimizer_layout = {
            name: self._placed_like_its_weight(name, array)
            for name, array in jax.eval_shape(optimizer.initial_state, self._trainable).items()
        }
        self._compiled: dict[Any, jax.stages.Compiled] = {}

    def __call__(self, state: State, batches: Batches, count: int, seed: int) -> Report:
        """Advances `state` by `count` steps. Its old arrays are donated."""
        schedule = self._schedule(batches, state.step, count, seed)
        schedule = jax.tree.map(functools.partial(from_host, sharding=self._whole), schedule)
        state.trainable, state.optimizer, report = self.compiled(batches)(
            state.trainable, state.optimizer, state.frozen, batches, schedule
        )
        state.step += count
        return report

    def compiled(self, batches: Batches) -> jax.stages.Compiled:
        """The program for such batches, or for their layout."""
        shapes = tuple(array.shape for array in jax.tree.leaves(batches))
        if shapes not in self._compiled:
            self._compiled[shapes] = self.lowered(batches).compile()
        return self._compiled[shapes]

    def lowered(self, batches: Batches) -> jax.stages.Lowered:
        state = (self._trainable, self.optimizer_layout)
        schedule = jax.tree.map(
            lambda value: jax.ShapeDtypeStruct(value.shape, value.dtype, sharding=self._whole),
            self._schedule(batches, self.first, 0, 0),
        )
        train = jax.jit(
            self._train, out_shardings=(*_shardings(state), self._whole), donate_argnums=(0, 1)
        )
        with jax.set_mesh(self._mesh):
            return train.lower(*state, self._frozen, batches, schedule)

    def initial_optimizer(self) -> Weights:
        """Every optimizer here starts from zeros."""
        zeros = functools.partial(optax.tree.zeros_like, self.optimizer_layout)
        return jax.jit(zeros, out_shardings=_shardings(self.optimizer_layout))()

    def _placed_like_its_weight(self, name: str, array: Any) -> jax.ShapeDtypeStruct:
        """Unless it has another shape, and then it is small."""
        weight = self._trainable[name.partition("/")[2]]
        sharding = weight.sharding if weight.shape == array.shape else self._whole
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)

    def _schedule(self, batches: Batches, step: int, count: int, seed: int) -> _Schedule:
        updates = step - self.first
        rates = np.float32(self._optimizer.rate(updates + np.arange(batches.ends.shape[1] - 1)))
        given = _Schedule(
            np.uint32(seed), np.int32(step), np.int32(updates), np.int32(count), rates
        )
        return jax.tree.map(np.asarray, given)

    def _train(
        self,
        trainable: Weights,
        optimizer: Weights,
        frozen: Weights,
        batches: Batches,
        schedule: _Schedule,
    ) -> tuple[Weights, Weights, Report]:
        # The hardware's generator: threefry's masks take longer to compile and to draw.
        key = jax.random.key(schedule.seed, impl="unsafe_rbg")

        def step(n: jax.Array, carry: Any) -> Any:
            trainable, optimizer, losses, norms = carry
            bounds = jax.lax.dynamic_slice_in_dim(batches.ends, n, 2, axis=1)
            step_key = jax.random.fold_in(key, schedule.step + n)
            sums = self._sum_over_mesh(trainable, frozen, batches.buckets, bounds, step_key)
            norm = optax.tree.norm(sums.gradients) / sums.weight
            scale = self._optimizer.clipping(norm) / sums.weight
            trainable, optimizer = self._optimizer.update(
                trainable,
                optax.tree.scale(scale, sums.gradients),
                optimizer,
                schedule.updates + n,
                schedule.learning_rates[n],
            )
            return (
                trainable,
                optimizer,
                losses.at[n].set(sums.loss / sums.weight),
                norms.at[n].set(norm),
            )

        zeros = jnp.zeros_like(schedule.learning_rates)
        trainable, optimizer, losses, norms = jax.lax.fori_loop(
            0, schedule.count, step, (trainable, optimizer, zeros, zeros)
        )
        return trainable, optimizer, Report(losses, norms, schedule.learning_rates)

    def _sum_over_mesh(
        self, trainable: Weights, frozen: Weights, buckets: Any, bounds: jax.Array, key: jax.Array
    ) -> _Sums:
        """Each replica sums its own micro-batches, and then the replicas' sums are reduced once.

        Left to itself, the partitioner would reduce the gradients of every micro-batch. Within a
        replica it still does that, so that no device of an FSDP group holds a whole gradient.
        """
        replicas = self._mesh.shape["data"]
        if replicas == 1:
            return self._sum(trainable, frozen, buckets, bounds, key)

        def of_replica(buckets: Any, key: jax.Array) -> _Sums:
            sums = self._sum(trainable, frozen, buckets, bounds, key)
            laid = jax.lax.with_sharding_constraint(sums.gradients, _shardings(self._trainable))
            return sums._replace(gradients=laid)

        def by_replica(array: jax.Array) -> jax.Array:
            return array.reshape(len(array), replicas, -1, *array.shape[2:]).swapaxes(0, 1)

        keys = jax.random.split(key, replicas)
        sums = map_replicas(of_replica, jax.tree.map(by_replica, buckets), keys)
        return jax.tree.map(lambda array: array.sum(axis=0), sums)

    def _sum(
        self, trainable: Weights, frozen: Weights, buckets: Any, bounds: jax.Array, key: jax.Array
    ) -> _Sums:
        def add(bucket: int, number: jax.Array, sums: _Sums) -> _Sums:
            batch = jax.tree.map(lambda array: array[number], buckets[bucket])
            own = jax.random.fold_in(key, (number - bounds[bucket, 0]) * len(buckets) + bucket)
            (loss, weight), gradients = jax.value_and_grad(
                lambda trainable: self._loss({**frozen, **trainable}, batch, own), has_aux=True
            )(trainable)
            return optax.tree.add(sums, _Sums(gradients, loss, weight))

        sums = _Sums(optax.tree.zeros_like(trainable), jnp.zeros(()), jnp.zeros(()))
        for bucket in range(len(buckets)):
            start, stop = bounds[bucket]
            sums = jax.lax.fori_loop(start, stop, functools.partial(add, bucket), sums)
        return sums


def _shardings(layout: Any) -> Any:
    return jax.tree.map(lambda array: array.sharding, layout)
