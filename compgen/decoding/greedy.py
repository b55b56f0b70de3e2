"""Greedy decoding with a key-value cache."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Int

from compgen.models.axes import batch_shards, replicated, rows_sharding
from compgen.models.network import LanguageModel, Weights


@dataclasses.dataclass(frozen=True)
class Output:
    tokens: np.ndarray  # With the token that ended it, if one did.
    finished: bool


class Greedy:
    """Decodes in batches of similar inputs, each of which stops when its last row has.

    Each step reads the whole cache, so one sized for the limit would make every output pay for
    the longest. Rows are first given the room that most outputs need. The few that fill it start
    again with more, in smaller batches.
    """

    def __init__(
        self,
        model: LanguageModel,
        mesh: Mesh,
        *,
        stop_ids: Sequence[int],
        usual_length: int,
        max_tokens: int,
    ) -> None:
        """`max_tokens` bounds the inputs and outputs that one device holds at once."""
        self._model = model
        self._mesh = mesh
        self._stop_ids = tuple(stop_ids)
        self._usual_length = usual_length
        self._max_tokens = max_tokens
        self._search = jax.jit(
            functools.partial(_search, model, self._stop_ids),
            static_argnames="room",
            out_shardings=replicated(mesh),  # So every host sees which rows need more room.
        )

    def __call__(
        self,
        weights: Weights,
        inputs: Sequence[np.ndarray],
        limit: int,
        on_batch: Callable[[int], None] = lambda done: None,
    ) -> list[Output]:
        """An output of up to `limit` tokens for each input. `on_batch` is told how many ended."""
        inputs = [self._model.with_prompt(tokens) for tokens in inputs]
        outputs: dict[int, Output] = {}
        waiting = sorted(range(len(inputs)), key=lambda row: -len(inputs[row]))
        room = _bucket(self._usual_length, 8)
        while waiting:
            # Starting again is not worth it where the input costs more than the room would.
            if limit < 1.5 * room or limit <= len(inputs[waiting[0]]) - self._model.prompt_length:
                room = _bucket(limit, 8)
            for batch, shape in self._batches(waiting, inputs, room):
                tokens = self._run(weights, [inputs[row] for row in batch], shape, room, limit)
                before = len(outputs)
                for row, written in zip(batch, tokens[:, :limit], strict=False):
                    ends = np.flatnonzero(np.isin(written, self._stop_ids))
                    if len(ends):
                        outputs[row] = Output(written[: ends[0] + 1], True)
                    elif room >= limit:
                        outputs[row] = Output(written, False)
                on_batch(len(outputs) - before)
            waiting = [row for row in waiting if row not in outputs]
            room *= 3
        return [outputs[row] for row in range(len(inputs))]

    def _batches(
        self, waiting: list[int], inputs: Sequence[np.ndarray], room: int
    ) -> Iterator[tuple[list[int], tuple[int, int]]]:
        """Rows, longest first, and their padded shape. Shapes are few, since each is compiled."""
        shards = batch_shards(self._mesh)
        # The least power of 4 that takes all, to a point past which rows only wait for each other.
        most = min(4 ** math.ceil(math.log2(math.ceil(len(waiting) / shards)) / 2), self._most_rows)
        start = 0
        while start < len(waiting):
            length = _bucket(len(inputs[waiting[start]]), 32)
            fitting = 2 ** int(math.log2(max(self._max_tokens // (length + room), 1)))
            rows = min(most, fitting) * shards
            yield waiting[start : start + rows], (rows, length)
            start += rows

    @property
    def _most_rows(self) -> int:
        return 32 if self._mesh.devices.flat[0].platform == "cpu" else 256

    def _run(
        self,
        weights: Weights,
        inputs: Sequence[np.ndarray],
        shape: tuple[int, int],
        room: int,
        limit: int,
    ) -> np.ndarray:
        tokens = np.zeros(shape, np.int32)
        lengths = np.zeros(shape[0], np.int32)
        for row, values in enumerate(inputs):
            tokens[row, : len(values)] = values
            lengths[row] = len(values)
        arrays = [
            jax.make_array_from_callback(array.shape, rows_sharding(self._mesh), array.__getitem__)
            for array in (tokens, lengths)
        ]
        with jax.set_mesh(self._mesh):
            return np.asarray(self._search(weights, *arrays, min(room, limit), room=room))


def _bucket(length: int, least: int) -> int:
    """Rounds up to a multiple of `least`, or of about an eighth of `length` if that is more."""
    grain = max(least, 2 ** (length.bit_length() - 3))
    return int(math.ceil(length / grain) * grain)


def _search(
    model: LanguageModel,
    stop_ids: tuple[int, ...],
    weights: Weights,
    inputs: Int[Array, "batch length"],
    lengths: Int[Array, " batch"],
    steps: Int[Array, ""],
    room: int,
) -> Int[Array, "batch room"]:
    """Rows of length 0 are padding. What follows a row's stop token means nothing."""
    model = model.bind(weights)
    cache, token = model.prefill(inputs, lengths, room)

    def unfinished(carry: tuple) -> jax.Array:
        index, _, _, done, _ = carry
        return (index < steps) & ~done.all()

    def advance(carry: tuple) -> tuple:
        index, cache, token, done, written = carry
        cache, logits = model.step(cache, token, index)
        token = jnp.argmax(logits, axis=-1).astype(jnp.int32)
        done |= jnp.isin(token, jnp.array(stop_ids))
        return index + 1, cache, token, done, written.at[:, index].set(token)

    written = jnp.full((len(inputs), room), -1, jnp.int32)
    start = (jnp.int32(0), cache, token, lengths == 0, written)
    return jax.lax.while_loop(unfinished, advance, start)[-1]
