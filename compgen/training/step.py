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

from compgen.models.axes import RUNS, by_run, from_host, map_replicas, replicated
from compgen.models.dropout import Noise, fold_in
from compgen.models.network import Weights
from compgen.models.weights import Layout
from compgen.training.optimizers import Optimizer

# (all the weights, a micro-batch, dropout's noise) -> (the summed loss, the weight to divide it by)
Loss = Callable[[Weights, Any, Noise | None], tuple[jax.Array, jax.Array]]


@dataclasses.dataclass
class State:
    """The arrays may be stacked: see models/stacking.py. A group's have seats: see seats.py."""

    trainable: Weights
    frozen: Weights
    optimizer: Weights  # By names such as "mu/embedding".


class Batches(NamedTuple):
    """The micro-batches of a dispatch's steps."""

    # For each shape, a tree of arrays [micro-batches, rows, ...], or in a group [seats, those].
    buckets: Sequence[Any]
    # [buckets, most steps + 1]: step n has the micro-batches from ends[n] up to ends[n + 1].
    ends: Any


class Report(NamedTuple):
    """An array of each, with a value for each step of a dispatch. All hosts get the same."""

    loss: Any
    gradient_norm: Any
    learning_rate: Any


class Schedule(NamedTuple):
    """All that differs between the runs that share a program, besides their weights and data."""

    seed: Any
    step: Any  # The first of this dispatch.
    updates: Any  # How many the optimizer has made. A later stage starts it anew.
    dropout: Any
    learning_rates: Any


class Hyperparameters(NamedTuple):
    """Of one stage of one run."""

    steps: range
    optimizer: Optimizer
    seed: int = 0
    dropout: float = 0.0

    def schedule(self, step: int, length: int) -> Schedule:
        """Returns that of a dispatch that begins at `step`, and has room for `length` steps."""
        updates = step - self.steps.start
        rates = self.optimizer.for_steps(len(self.steps)).rate(updates + np.arange(length))
        counts = np.uint32(self.seed), np.int32(step), np.int32(updates)
        return Schedule(*counts, np.float32(self.dropout), np.float32(rates))


class _Sums(NamedTuple):
    gradients: Weights
    loss: jax.Array
    weight: jax.Array


def optimizer_layout(optimizer: Optimizer, trainable: Layout) -> dict[str, jax.ShapeDtypeStruct]:
    """An array lies as its weight does, unless it has another shape, and then it is small."""
    found = {}
    for name, array in jax.eval_shape(optimizer.initial_state, dict(trainable)).items():
        weight = trainable[name.partition("/")[2]]
        whole = replicated(weight.sharding.mesh)
        found[name] = array.update(
            sharding=weight.sharding if weight.shape == array.shape else whole
        )
    return found


class Step:
    """Needs only shapes until it is called, so it also compiles for hardware that is not there."""

    def __init__(
        self,
        loss: Loss,
        optimizer: Optimizer,
        mesh: Mesh,
        trainable: Layout,
        frozen: Layout,
        *,
        seats: int | None = None,
        drops: bool = False,
    ) -> None:
        """With `seats`, one run's program is mapped over so many. The layouts are one run's."""
        self._loss, self._optimizer, self._mesh = loss, optimizer, mesh
        self._trainable, self._frozen = dict(trainable), dict(frozen)
        self._seats, self._drops, self._whole = seats, drops, replicated(mesh)
        self._compiled: dict[Any, jax.stages.Compiled] = {}

    def __call__(
        self, state: State, batches: Batches, count: int, schedules: Sequence[Schedule]
    ) -> list[Report]:
        """Advances `state` by `count` steps, donating its arrays. Returns each seat's report."""
        orders = self._orders(count, schedules)
        orders = jax.tree.map(functools.partial(from_host, sharding=self._whole), orders)
        state.trainable, state.optimizer, report = self.compiled(batches)(
            state.trainable, state.optimizer, state.frozen, batches, *orders
        )
        report = jax.device_get(report)
        return [Report(*own) for own in zip(*report, strict=True)] if self._seats else [report]

    def compiled(self, batches: Batches) -> jax.stages.Compiled:
        """The program for such batches, or for their layout."""
        shapes = tuple(array.shape for array in jax.tree.leaves(batches))
        if shapes not in self._compiled:
            self._compiled[shapes] = self.lowered(batches).compile()
        return self._compiled[shapes]

    def lowered(self, batches: Batches) -> jax.stages.Lowered:
        state = (self._trainable, optimizer_layout(self._optimizer, self._trainable))
        train: Callable[..., Any] = self._train
        if self._seats:
            state = by_run(state, self._seats)
            axes = (0, 0, None, Batches(0, None), None, 0)  # type: ignore[arg-type]
            train = jax.vmap(train, axes, spmd_axis_name=RUNS)
        schedule = Hyperparameters(range(1), Optimizer()).schedule(0, batches.ends.shape[1] - 1)
        orders = jax.tree.map(
            lambda value: jax.ShapeDtypeStruct(value.shape, value.dtype, sharding=self._whole),
            self._orders(0, [schedule]),
        )
        program = jax.jit(
            train, out_shardings=(*_shardings(state), self._whole), donate_argnums=(0, 1)
        )
        with jax.set_mesh(self._mesh):
            return program.lower(*state, self._frozen, batches, *orders)

    def _orders(self, count: int, schedules: Sequence[Schedule]) -> tuple[np.ndarray, Schedule]:
        """A spare seat takes the last schedule. It has no examples, and nothing reads it."""
        schedule = schedules[0]
        if self._seats:
            every = [*schedules, *[schedules[-1]] * (self._seats - len(schedules))]
            schedule = Schedule(*map(np.stack, zip(*every, strict=True)))
        return jax.tree.map(np.asarray, (np.int32(count), schedule))

    def _train(
        self,
        trainable: Weights,
        optimizer: Weights,
        frozen: Weights,
        batches: Batches,
        count: jax.Array,
        schedule: Schedule,
    ) -> tuple[Weights, Weights, Report]:
        """In a group no loop's bound depends on the seat, or `vmap` would copy every carry."""

        def step(n: jax.Array, carry: Any) -> Any:
            trainable, optimizer, losses, norms = carry
            bounds = jax.lax.dynamic_slice_in_dim(batches.ends, n, 2, axis=1)
            seed = fold_in(fold_in(0, schedule.seed), schedule.step + n)
            noise = Noise(seed, schedule.dropout) if self._drops else None
            sums = self._sum_over_mesh(trainable, frozen, batches.buckets, bounds, noise)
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
            0, count, step, (trainable, optimizer, zeros, zeros)
        )
        return trainable, optimizer, Report(losses, norms, schedule.learning_rates)

    def _sum_over_mesh(
        self,
        trainable: Weights,
        frozen: Weights,
        buckets: Any,
        bounds: jax.Array,
        noise: Noise | None,
    ) -> _Sums:
        """Each replica sums its own micro-batches, and then the replicas' sums are reduced once.

        Left to itself, the partitioner would reduce the gradients of every micro-batch. Within a
        replica it still does that, so that no device of an FSDP group holds a whole gradient.
        """
        replicas = self._mesh.shape["data"]
        if replicas == 1:
            return self._sum(trainable, frozen, buckets, bounds, noise)

        def of_replica(buckets: Any) -> _Sums:
            sums = self._sum(trainable, frozen, buckets, bounds, noise)
            laid = jax.lax.with_sharding_constraint(sums.gradients, _shardings(self._trainable))
            return sums._replace(gradients=laid)

        def by_replica(array: jax.Array) -> jax.Array:
            return array.reshape(len(array), replicas, -1, *array.shape[2:]).swapaxes(0, 1)

        sums = map_replicas(of_replica, jax.tree.map(by_replica, buckets))
        return jax.tree.map(lambda array: array.sum(axis=0), sums)

    def _sum(
        self,
        trainable: Weights,
        frozen: Weights,
        buckets: Any,
        bounds: jax.Array,
        noise: Noise | None,
    ) -> _Sums:
        def add(bucket: int, number: jax.Array, sums: _Sums) -> _Sums:
            batch = jax.tree.map(lambda array: array[number], buckets[bucket])
            (loss, weight), gradients = jax.value_and_grad(
                lambda trainable: self._loss({**frozen, **trainable}, batch, noise), has_aux=True
            )(trainable)
            return optax.tree.add(sums, _Sums(gradients, loss, weight))

        sums = _Sums(optax.tree.zeros_like(trainable), jnp.zeros(()), jnp.zeros(()))
        for bucket in range(len(buckets)):
            start, stop = bounds[bucket]
            sums = jax.lax.fori_loop(start, stop, functools.partial(add, bucket), sums)
        return sums


def _shardings(layout: Any) -> Any:
    return jax.tree.map(lambda array: array.sharding, layout)
