"""One optimizer step: gradients of each micro-batch, their sum, and an update in place."""

import concurrent.futures
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from compgen.models.axes import MESH_AXES, from_host, replicated
from compgen.models.network import Weights
from compgen.models.weights import Layout
from compgen.training.optimizers import Optimizer

# (all the weights, a micro-batch, a key) -> (the summed loss, the weight to divide it by)
Loss = Callable[[Weights, Any, jax.Array], tuple[jax.Array, jax.Array]]


@dataclasses.dataclass
class State:
    step: int  # How many are done.
    trainable: Weights
    frozen: Weights
    optimizer: optax.OptState

    @property
    def weights(self) -> Weights:
        return {**self.frozen, **self.trainable}


class Sums(NamedTuple):
    gradients: Any
    loss: Any
    weight: Any


class Report(NamedTuple):
    """A step's scalars, the same on every host."""

    loss: jax.Array
    gradient_norm: jax.Array
    learning_rate: jax.Array
    # The highest of the hosts' requests. Riding on the step, agreement costs no wait.
    request: jax.Array


class Step:
    """Needs only shapes until it is called, so it also compiles for hardware that is not there."""

    def __init__(
        self,
        loss: Loss,
        optimizer: Optimizer,
        mesh: Mesh,
        trainable: Layout,
        frozen: Layout,
        batch: Any,
        first: int = 0,
    ) -> None:
        """The schedule begins at step `first`."""
        self.first = first
        self._loss = loss
        self._transform = optimizer.build()
        self._rate = optimizer.rate()
        self._clipping = optimizer.clipping
        self._mesh = mesh
        self._trainable = dict(trainable)
        self._frozen = dict(frozen)
        self._batch = batch
        self._whole = replicated(mesh)
        self._per_device = NamedSharding(mesh, PartitionSpec(MESH_AXES))
        self.optimizer_layout = jax.tree.map_with_path(
            self._place_slot, jax.eval_shape(self._transform.init, self._trainable)
        )
        self.compiled: dict[str, jax.stages.Compiled] = {}

    def _place_slot(self, path: Any, slot: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        """A slot as large as its parameter lies as that does. Others are small."""
        owner = self._trainable.get(getattr(path[-1], "key", ""))
        sharding = owner.sharding if owner and owner.shape == slot.shape else self._whole
        return jax.ShapeDtypeStruct(slot.shape, slot.dtype, sharding=sharding)

    def _gradients(self, trainable: Weights, frozen: Weights, batch: Any, words: jax.Array) -> Sums:
        # The hardware's generator: threefry's masks take longer to compile and to draw.
        key = jax.random.key(words[0], impl="unsafe_rbg")
        key = jax.random.fold_in(jax.random.fold_in(key, words[1]), words[2])
        (loss, weight), gradients = jax.value_and_grad(
            lambda trainable: self._loss({**frozen, **trainable}, batch, key), has_aux=True
        )(trainable)
        return Sums(gradients, loss, weight)

    def _update(
        self, trainable: Weights, slots: Any, sums: Sums, words: jax.Array, requests: jax.Array
    ) -> tuple[Weights, Any, Report]:
        norm = optax.tree.norm(sums.gradients) / sums.weight
        gradients = optax.tree.scale(self._clipping(norm) / sums.weight, sums.gradients)
        updates, slots = self._transform.update(gradients, slots, trainable)
        rate = jnp.asarray(self._rate(words[1].astype(jnp.int32) - self.first))
        report = Report(sums.loss / sums.weight, norm, rate, requests.max())
        return jax.tree.map(jnp.add, trainable, updates), slots, report

    def compile(self) -> None:
        scalar = jax.ShapeDtypeStruct((), jnp.float32, sharding=self._whole)
        words = jax.ShapeDtypeStruct((3,), jnp.uint32, sharding=self._whole)
        requests = jax.ShapeDtypeStruct((self._mesh.size,), jnp.int32, sharding=self._per_device)
        sums = Sums(self._trainable, scalar, scalar)
        state = (self._trainable, self.optimizer_layout)
        programs = {
            "gradients": (
                jax.jit(self._gradients, out_shardings=_shardings(sums)),
                (self._trainable, self._frozen, self._batch, words),
            ),
            "update": (
                jax.jit(
                    self._update,
                    out_shardings=(*_shardings(state), self._whole),
                    donate_argnums=(0, 1),
                ),
                (*state, sums, words, requests),
            ),
            "add": (
                jax.jit(optax.tree.add, out_shardings=_shardings(sums), donate_argnums=0),
                (sums, sums),
            ),
        }
        # XLA compiles one program while Python traces the next.
        with jax.set_mesh(self._mesh), concurrent.futures.ThreadPoolExecutor() as pool:
            futures = {
                name: pool.submit(function.lower(*arguments).compile)
                for name, (function, arguments) in programs.items()
            }
        self.compiled = {name: future.result() for name, future in futures.items()}

    def initial_slots(self, trainable: Weights) -> optax.OptState:
        return jax.jit(self._transform.init, out_shardings=_shardings(self.optimizer_layout))(
            trainable
        )

    def __call__(self, state: State, batches: Sequence[Any], seed: int, request: int) -> Report:
        """Advances `state`. It returns before the devices have finished."""
        total = None
        for number, batch in enumerate(batches):
            words = from_host(np.array([seed, state.step, number], np.uint32), self._whole)
            if number > 1:
                jax.block_until_ready(total)  # Or each queued micro-batch holds its gradients.
            sums = self.compiled["gradients"](state.trainable, state.frozen, batch, words)
            total = sums if total is None else self.compiled["add"](total, sums)
        requests = from_host(np.full(self._mesh.size, request, np.int32), self._per_device)
        state.trainable, state.optimizer, report = self.compiled["update"](
            state.trainable, state.optimizer, total, words, requests
        )
        state.step += 1
        return report


def _shardings(layout: Any) -> Any:
    return jax.tree.map(lambda array: array.sharding, layout)
