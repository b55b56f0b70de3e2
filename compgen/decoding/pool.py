"""The host's side of the decoding loop: compiling it, feeding it and collecting its outputs.

Every host makes the same calls, and gets the same answers.
"""

import functools
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from compgen.decoding import loop
from compgen.decoding.loop import LoopArgs, PoolShape, Queue, State, Strategy
from compgen.decoding.outputs import Found
from compgen.models import compiler
from compgen.models.layers.axes import (
    batch_shards,
    copied,
    from_host,
    layout_of,
    partition,
    replicated,
    rows_sharding,
)
from compgen.models.network import LanguageModel, Weights

STEPS = 32  # To a dispatch, unless a grammar needs the host after each.

# By a dispatch, and the search's memory, which the next one donates.
Ended = tuple[dict[int, Found], Any]


class Guide(Protocol):
    """The host's part in constrained decoding."""

    def __call__(self, numbers: np.ndarray, shown: Any, /) -> tuple[Any, Any]:
        """After a step: what is shown, held to the grammar, and guidance for the next step."""


class Program(NamedTuple):
    """The loop, compiled for one shape."""

    shape: PoolShape
    dispatch: Any
    weights: Any  # The layout of these two arguments.
    state: State
    shown: Any  # And of what a guide sees.


class Zeros:
    """Makes arrays of zeros on the devices, by copying one of each shape: nothing is compiled."""

    def __init__(self) -> None:
        self._originals: dict[jax.ShapeDtypeStruct, jax.Array] = {}

    def keep(self, layout: Any) -> Any:
        """Returns the originals for this layout, and frees any others."""
        known = self._originals
        self._originals = known = {
            x: known[x] if x in known else _zeros(x) for x in set(jax.tree.leaves(layout))
        }
        return jax.tree.map(known.__getitem__, layout)

    def __call__(self, layout: Any) -> Any:
        return jax.tree.map(copied, self.keep(layout))


class Pool:
    def __init__(self, model: LanguageModel, mesh: Mesh, strategy: Strategy) -> None:
        self._model, self._mesh, self._strategy = model, mesh, strategy
        self._shards = batch_shards(mesh)
        self._rows = rows_sharding(mesh, 0), rows_sharding(mesh, 1)
        self._programs: dict[Any, Program] = {}
        self._compiling: dict[Any, threading.Lock] = {}  # So that shapes compile side by side.

    def program(self, weights: Mapping[str, Any], shape: PoolShape, words: int) -> Program:
        """Compiles it, or waits for the thread that is doing so, unless that has been done.

        `weights` may be a layout. `words` is the size of a grammar's mask, or 0 with no grammar.
        """
        key = shape, words, frozenset((name, x.dtype) for name, x in weights.items())
        with self._compiling.setdefault(key, threading.Lock()):
            if key not in self._programs:
                with jax.set_mesh(self._mesh):
                    self._programs[key] = self._compile(weights, shape, words)
            return self._programs[key]

    def _compile(self, weights: Mapping[str, Any], shape: PoolShape, words: int) -> Program:
        model, strategy, mesh = self._model, self._strategy, self._mesh

        def own(x: Any) -> NamedSharding:
            sharding = getattr(x, "sharding", None)
            return sharding if isinstance(sharding, NamedSharding) else replicated(mesh)

        def state_like(weights: Weights, queue: Queue) -> State:
            return loop.state_like(model.bind(weights), strategy, shape, queue)

        def decode(weights: Weights, state: State, queue: Queue, args: Any, guidance: Any) -> Any:
            bound = model.bind(weights)
            return loop.run(bound, strategy, shape, state, queue, LoopArgs(*args), guidance)

        layout = layout_of(dict(weights), own)
        queue = layout_of(_first(self._queued({}, shape), shape.groups), lambda _: self._rows[1])
        state = layout_of(
            jax.eval_shape(state_like, layout, queue),
            lambda x: NamedSharding(mesh, partition(loop.axes_of(x), x.shape, mesh)),
        )
        args = jax.ShapeDtypeStruct((len(LoopArgs._fields),), np.int32, sharding=replicated(mesh))
        guidance = strategy.guidance(state.outputs, words) if words else None
        results = jax.tree.map(lambda x: x.sharding, state), replicated(mesh)
        lowered = compiler.jit(decode, donate_argnums=1, out_shardings=results).lower(
            layout, state, queue, args, layout_of(guidance, lambda _: self._rows[0])
        )
        return Program(shape, lowered.compile(), layout, state, lowered.out_info[1].shown)

    def __call__(
        self,
        program: Program,
        weights: Weights,
        state: State,
        inputs: Mapping[int, np.ndarray],
        limit: int,
        guide: Guide | None,
    ) -> Iterator[Ended | None]:
        """Yields None once a dispatch is under way, and then what it has ended.

        `state` is donated too. Apart from its memory, it must be all zeros.
        """
        shape, ended = program.shape, set[int]()
        waiting, queue = self._queued(inputs, shape), None
        weights = jax.tree.map(_as_laid_out, dict(weights), program.weights)
        numbers = np.full(state.numbers.shape, -1, np.int32)
        state = state._replace(numbers=from_host(numbers, program.state.numbers.sharding))
        nothing = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), program.shown)
        guidance = guide and guide(numbers, nothing)[1]
        while len(ended) < len(inputs):
            with jax.transfer_guard("disallow"):
                if queue is None:
                    queue = self._place(_first(waiting, shape.groups), axis=1)
                    values = LoopArgs(1 if guide else STEPS, limit, len(waiting.numbers))
                    args = from_host(np.array(values, np.int32), replicated(self._mesh))
                state, report = program.dispatch(weights, state, queue, args, self._place(guidance))
            yield None
            admitted, numbers, evicted, shown = jax.device_get(report[:4])
            if admitted:
                waiting, queue = Queue(*(array[admitted:] for array in waiting)), None
            if guide:
                shown, guidance = guide(numbers, shown)
            found = {}
            if admitted and not ended.issuperset(evicted[evicted >= 0].tolist()):
                found = self._ended(evicted, jax.device_get(report.evicted), ended)
            if report.outputs is None:
                found |= self._ended(numbers, shown, ended)
            else:  # Whole beams are large, so they are fetched several at a time.
                ready = set(numbers[~shown.live].tolist()) - ended - {-1}
                if len(ready) >= shape.group or not shown.live.any():
                    found |= self._ended(numbers, jax.device_get(report.outputs), ended)
            ended.update(found)
            yield found, state.memory

    def _ended(self, numbers: np.ndarray, outputs: Any, known: set[int]) -> dict[int, Found]:
        places = zip(*np.nonzero((numbers >= 0) & ~outputs.live), strict=True)
        return {
            number: self._strategy.found(type(outputs)(*(array[place] for array in outputs)))
            for place in places
            if (number := int(numbers[place])) not in known
        }

    def _queued(self, inputs: Mapping[int, np.ndarray], shape: PoolShape) -> Queue:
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
        queue = Queue(np.full(places, -1, np.int32), tokens, *np.zeros((2, *places), np.int32))
        for index, group in enumerate(groups):
            for within, number in enumerate(group):
                place, ids = (*divmod(index, self._shards), within), inputs[number]
                queue.numbers[place], queue.lengths[place] = number, len(ids)
                queue.tokens[place][: len(ids)] = ids
                queue.openings[place] = self._model.opening(ids)
        return queue

    def _place(self, arrays: Any, axis: int = 0) -> Any:
        return jax.tree.map(functools.partial(from_host, sharding=self._rows[axis]), arrays)


def _zeros(layout: jax.ShapeDtypeStruct) -> jax.Array:
    """The host makes only one device's part."""
    part = np.zeros(layout.sharding.shard_shape(layout.shape), layout.dtype)
    with jax.transfer_guard_host_to_device("allow"):
        return jax.make_array_from_callback(layout.shape, layout.sharding, lambda _: part)


def _as_laid_out(x: Any, layout: jax.ShapeDtypeStruct) -> jax.Array:
    fits = isinstance(x, jax.Array) and x.sharding.is_equivalent_to(layout.sharding, x.ndim)
    return x if fits else jax.device_put(x, layout.sharding)


def _first(waiting: Queue, count: int) -> Queue:
    """So many groups, whether or not there are as many."""
    lacking = max(count - len(waiting.numbers), 0)
    return Queue(*(np.pad(x[:count], [(0, lacking)] + [(0, 0)] * (x.ndim - 1)) for x in waiting))
