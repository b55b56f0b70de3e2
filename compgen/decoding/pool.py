"""The decoding loop, on the devices: a pool of seats, each refilled as its output ends.

One dispatch reads waiting inputs into free seats and runs many steps of a search. Every array of
the pool has a first axis of shards, or of their rows in turn. Every host makes the same calls, and
gets the same answers.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Int

from compgen.decoding.outputs import Found
from compgen.models.axes import batch_shards, constrain, from_host, replicated, rows_sharding
from compgen.models.network import LanguageModel, Weights

STEPS = 32  # To a dispatch, unless a grammar needs the host after each.


class PoolShape(NamedTuple):
    """Of one shard. Each is compiled once."""

    seats: int  # Inputs under way.
    input_length: int
    cache_length: int  # The most tokens of an output.
    window: int  # The most tokens that a step feeds one output,
    budget: int  # and all outputs.
    group: int  # The most inputs that are read at once,
    group_tokens: int  # and their most tokens.
    groups: int  # The most that a dispatch reads.


class Strategy(Protocol):
    """A search. Its `outputs` are a named tuple of arrays [shards, seats, ...] with `live`."""

    @property
    def width(self) -> int:
        """The rows of the cache that a seat writes to."""

    def begin(self, shape: PoolShape, openings: Int[Array, "shards seats"]) -> Any:
        """Outputs that hold only the token to be fed first."""

    def memory(self, shards: int) -> Any:
        """What the search learns from inputs and outputs, as it is before any."""

    def read(self, memory: Any, inputs: jax.Array, lengths: jax.Array) -> Any: ...

    def steer(self, outputs: Any, guidance: Any) -> Any:
        """The outputs as a grammar's guide has corrected them."""

    def step(
        self, model: LanguageModel, shape: PoolShape, state: "State", limit: Any, guidance: Any
    ) -> "State": ...

    def found(self, output: Any) -> Found:
        """On the host, from one seat's outputs that are no longer live."""


class Guide(Protocol):
    """The host's part in constrained decoding."""

    def __call__(self, numbers: np.ndarray, outputs: Any, /) -> tuple[Any, Any]:
        """After a step: the outputs as they stand within the grammar, and guidance for the next."""


class State(NamedTuple):
    cache: Any
    numbers: Any  # [shards, seats]: the input in each seat, or -1.
    outputs: Any
    memory: Any


class _Queue(NamedTuple):
    """Waiting inputs, each array [groups, shards, group, ...]. An empty place has the number -1."""

    numbers: Any
    tokens: Any
    lengths: Any
    openings: Any


class _Orders(NamedTuple):
    steps: Any
    limit: Any  # Of an output's tokens.
    waiting: Any  # How many groups, in the queue or still with the host.


class _Progress(NamedTuple):
    state: State
    steps: jax.Array
    admitted: jax.Array  # Groups of the queue.
    evicted: Any  # For each place of the queue, the number and the outputs that it replaced.


class Pool:
    def __init__(self, model: LanguageModel, mesh: Mesh, strategy: Strategy) -> None:
        self._model, self._mesh, self._strategy = model, mesh, strategy
        self._shards = batch_shards(mesh)
        self._empty = jax.jit(self._empty_state, static_argnums=0)
        self._dispatch = jax.jit(self._loop, static_argnums=0, donate_argnums=2)
        self._forgotten = jax.jit(lambda: _lay(strategy.memory(self._shards)))

    def fresh_memory(self) -> Any:
        with jax.set_mesh(self._mesh):
            return self._forgotten()

    def __call__(
        self,
        weights: Weights,
        inputs: Mapping[int, np.ndarray],
        shape: PoolShape,
        limit: int,
        guide: Guide | None,
        memory: Any,
    ) -> Iterator[tuple[dict[int, Found], Any]]:
        """Yields what each dispatch has ended, and the search's memory, which the next donates."""
        waiting, ended = self._queued(inputs, shape), set[int]()
        with jax.set_mesh(self._mesh):
            state, seats = self._empty(shape, weights)
        state = state._replace(memory=memory)
        guidance = guide and guide(*jax.device_get(seats))[1]
        queue = None
        while len(ended) < len(inputs):
            with jax.set_mesh(self._mesh), jax.transfer_guard("disallow"):
                queue = queue or self._place(_first(waiting, shape.groups), axis=1)
                orders = _Orders(1 if guide else STEPS, limit, len(waiting.numbers))
                whole = from_host(np.array(orders, np.int32), replicated(self._mesh))
                state, report = self._dispatch(
                    shape, weights, state, queue, whole, self._place(guidance)
                )
                admitted, evicted, (numbers, outputs) = jax.device_get(report)
            if admitted:
                waiting, queue = _Queue(*(array[admitted:] for array in waiting)), None
            if guide:
                outputs, guidance = guide(numbers, outputs)
            found = self._ended(evicted[0], evicted[1], ended) | self._ended(
                numbers, outputs, ended
            )
            ended.update(found)
            yield found, state.memory

    def _ended(self, numbers: np.ndarray, outputs: Any, known: set[int]) -> dict[int, Found]:
        places = zip(*np.nonzero((numbers >= 0) & ~outputs.live), strict=True)
        return {
            number: self._strategy.found(type(outputs)(*(array[place] for array in outputs)))
            for place in places
            if (number := int(numbers[place])) not in known
        }

    def _queued(self, inputs: Mapping[int, np.ndarray], shape: PoolShape) -> _Queue:
        """The inputs in their order, cut into the groups that are read at once."""
        groups: list[list[int]] = [[]]
        size = 0
        for number, tokens in inputs.items():
            size += len(tokens)
            if len(groups[-1]) == shape.group or size > shape.group_tokens:
                groups.append([])
                size = len(tokens)
            groups[-1].append(number)
        places = (-(-len(groups) // self._shards), self._shards, shape.group)
        tokens = np.zeros((*places, shape.input_length), np.int32)
        queue = _Queue(np.full(places, -1, np.int32), tokens, *np.zeros((2, *places), np.int32))
        for index, group in enumerate(groups):
            for within, number in enumerate(group):
                place, ids = (*divmod(index, self._shards), within), inputs[number]
                queue.numbers[place], queue.lengths[place] = number, len(ids)
                queue.tokens[place][: len(ids)] = ids
                queue.openings[place] = self._model.opening(ids)
        return queue

    def _place(self, arrays: Any, axis: int = 0) -> Any:
        sharding = rows_sharding(self._mesh, axis)
        return jax.tree.map(functools.partial(from_host, sharding=sharding), arrays)

    def _replicated(self, arrays: Any) -> Any:
        return jax.lax.with_sharding_constraint(arrays, replicated(self._mesh))

    def _empty_state(self, shape: PoolShape, weights: Weights) -> tuple[State, Any]:
        inputs = jnp.zeros((self._shards * shape.seats, shape.input_length), jnp.int32)
        model = self._model.bind(weights)
        # A whole window is written, however little of it is used.
        length = shape.cache_length + (shape.window if shape.window > 1 else 0)
        like = jax.eval_shape(lambda: model.prefill(inputs, inputs[:, 0], length))
        cache = jax.tree.map(jnp.zeros_like, like)
        widen = functools.partial(jnp.repeat, repeats=self._strategy.width, axis=0)
        if model.recurrent:
            cache = jax.tree.map(widen, cache)
        else:  # A beam shares what the model made of its input.
            cache = cache._replace(past=jax.tree.map(widen, cache.past))
        numbers = jnp.full((self._shards, shape.seats), -1, jnp.int32)
        outputs = self._strategy.begin(shape, jnp.zeros_like(numbers))._replace(live=numbers >= 0)
        return _lay(State(cache, numbers, outputs, None)), self._replicated((numbers, outputs))

    def _loop(
        self,
        shape: PoolShape,
        weights: Weights,
        state: State,
        queue: _Queue,
        packed_orders: jax.Array,
        guidance: Any,
    ) -> tuple[State, Any]:
        model, strategy = self._model.bind(weights), self._strategy
        orders = _Orders(*packed_orders)
        queued = jnp.minimum(orders.waiting, shape.groups)

        def free_seats(at: _Progress) -> jax.Array:
            return (~at.state.outputs.live).sum(axis=1)

        def can_admit(at: _Progress) -> jax.Array:
            needed = (queue.numbers[at.admitted] >= 0).sum(axis=1)
            return (at.admitted < queued) & (free_seats(at) >= needed).all()

        def admit(at: _Progress) -> _Progress:
            group = _Queue(*(array[at.admitted] for array in queue))
            state, replaced = _admit(model, strategy, shape, at.state, group)
            evicted = jax.tree.map(
                lambda all, new: all.at[at.admitted].set(new), at.evicted, replaced
            )
            return _Progress(state, at.steps, at.admitted + 1, evicted)

        def goes_on(at: _Progress) -> jax.Array:
            # Rather than leave seats empty, the loop goes back for the host's further inputs.
            has_work = jnp.where(
                orders.waiting > queued,
                (at.admitted < queued) | (free_seats(at) < shape.group).any(),
                (at.admitted < queued) | at.state.outputs.live.any(),
            )
            return has_work & (at.steps < orders.steps)

        def step(at: _Progress) -> _Progress:
            at = jax.lax.while_loop(can_admit, admit, at)
            state = _lay(strategy.step(model, shape, at.state, orders.limit, guidance))
            return at._replace(state=state, steps=at.steps + 1)

        if guidance is not None:
            state = state._replace(outputs=strategy.steer(state.outputs, guidance))
        nobody = jax.tree.map(
            lambda x: jnp.zeros((*queue.numbers.shape, *x.shape[2:]), x.dtype), state.outputs
        )
        zero = jnp.zeros((), jnp.int32)
        first = _Progress(state, zero, zero, (jnp.full_like(queue.numbers, -1), nobody))
        state, _, admitted, evicted = jax.lax.while_loop(goes_on, step, first)
        return _lay(state), self._replicated((admitted, evicted, (state.numbers, state.outputs)))


def _admit(
    model: LanguageModel, strategy: Strategy, shape: PoolShape, state: State, group: _Queue
) -> tuple[State, Any]:
    """Reads a group into free seats. Also returns the numbers and outputs that those held."""
    shards = len(group.numbers)
    free = jnp.argsort(state.outputs.live, axis=1, stable=True)[:, : shape.group]
    seats = jnp.where(group.numbers >= 0, free, shape.seats)  # Past the end, a write is dropped.

    def insert(old: jax.Array, new: jax.Array) -> jax.Array:
        return jax.vmap(lambda o, n, s: o.at[s].set(n, mode="drop"))(old, new, seats)

    def insert_rows(old: jax.Array, new: jax.Array) -> jax.Array:
        if not new.size:  # The last output's keys stay, and are overwritten before they are seen.
            return old
        into = old.reshape(shards, shape.seats, -1, *old.shape[1:])
        new = new.reshape(shards, shape.group, 1, *new.shape[1:])
        return insert(into, jnp.repeat(new, into.shape[2], axis=2)).reshape(old.shape)

    inputs, lengths = group.tokens.reshape(-1, shape.input_length), group.lengths.ravel()
    read = model.prefill(inputs, lengths, 0, (shards, shape.group_tokens))
    replaced = jax.vmap(lambda held, s: jax.tree.map(lambda x: x[s], held))(
        (state.numbers, state.outputs), free
    )
    seated = State(
        jax.tree.map(insert_rows, state.cache, read),
        insert(state.numbers, group.numbers),
        jax.tree.map(insert, state.outputs, strategy.begin(shape, group.openings)),
        strategy.read(state.memory, group.tokens, group.lengths),
    )
    return _lay(seated), replaced


def _first(waiting: _Queue, count: int) -> _Queue:
    """So many groups, whether or not there are as many."""
    lacking = max(count - len(waiting.numbers), 0)
    return _Queue(*(np.pad(x[:count], [(0, lacking)] + [(0, 0)] * (x.ndim - 1)) for x in waiting))


def _lay(arrays: Any) -> Any:
    """Always the same way, or a program would be compiled again for its own output."""

    def lay(x: jax.Array) -> jax.Array:
        is_cache = x.ndim == 4 and jnp.issubdtype(x.dtype, jnp.floating)
        return constrain(
            x, "batch", *(("heads", None, None) if is_cache else [None] * (x.ndim - 1))
        )

    return jax.tree.map(lay, arrays)
