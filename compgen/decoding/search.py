"""Decoding many inputs: their batches, and the room that each is given."""

import math
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from jax.sharding import Mesh

from compgen.decoding.beam import Beam
from compgen.decoding.constraint import Constraint
from compgen.decoding.greedy import Greedy
from compgen.decoding.outputs import Found, Output
from compgen.models.axes import batch_shards, rows_sharding
from compgen.models.network import LanguageModel, Weights


class Search:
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
        beam: int = 1,
        best: int = 1,
        constraint: Constraint | None = None,
    ) -> None:
        """`max_tokens` bounds the inputs and outputs that one device holds at once."""
        self._model = model
        self._mesh = mesh
        self._usual_length = usual_length
        self._max_tokens = max_tokens // beam
        # Past this many, rows only wait for each other.
        self._most_rows = max((32 if mesh.devices.flat[0].platform == "cpu" else 256) // beam, 1)
        self._search: Greedy | Beam = (
            Beam(model, mesh, stop_ids, width=beam, best=best, constraint=constraint)
            if beam > 1 or constraint
            else Greedy(model, mesh, stop_ids)
        )

    def __call__(
        self,
        weights: Weights,
        inputs: Sequence[np.ndarray],
        limit: int,
        on_batch: Callable[[int], None] = lambda done: None,
    ) -> list[list[Output]]:
        """Each input's `best` outputs of up to `limit` tokens. `on_batch` is told how many end."""
        inputs = [self._model.with_prompt(tokens) for tokens in inputs]
        outputs: dict[int, list[Output]] = {}
        waiting = sorted(range(len(inputs)), key=lambda row: -len(inputs[row]))
        room = _bucket(self._usual_length, 8)
        while waiting:
            # Starting again is not worth it where the input costs more than the room would.
            if limit < 1.5 * room or limit <= len(inputs[waiting[0]]) - self._model.prompt_length:
                room = _bucket(limit, 8)
            for batch, shape in self._batches(waiting, inputs, room):
                found = self._run(weights, [inputs[row] for row in batch], shape, room, limit)
                before = len(outputs)
                for row, (best, settled) in zip(batch, found, strict=True):
                    if settled or room >= limit:
                        outputs[row] = best
                on_batch(len(outputs) - before)
            waiting = [row for row in waiting if row not in outputs]
            room *= 3
        return [outputs[row] for row in range(len(inputs))]

    def _batches(
        self, waiting: list[int], inputs: Sequence[np.ndarray], room: int
    ) -> Iterator[tuple[list[int], tuple[int, int]]]:
        """Rows, longest first, and their padded shape. Shapes are few, since each is compiled."""
        shards = batch_shards(self._mesh)
        # The least power of 4 that takes all.
        most = min(4 ** math.ceil(math.log2(math.ceil(len(waiting) / shards)) / 2), self._most_rows)
        start = 0
        while start < len(waiting):
            length = _bucket(len(inputs[waiting[start]]), 32)
            fitting = 2 ** int(math.log2(max(self._max_tokens // (length + room), 1)))
            rows = min(most, fitting) * shards
            yield waiting[start : start + rows], (rows, length)
            start += rows

    def _run(
        self,
        weights: Weights,
        inputs: Sequence[np.ndarray],
        shape: tuple[int, int],
        room: int,
        limit: int,
    ) -> list[Found]:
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
            return self._search(
                weights, *arrays, rows=len(inputs), steps=min(room, limit), room=room
            )


def _bucket(length: int, least: int) -> int:
    """Rounds up to a multiple of `least`, or of about an eighth of `length` if that is more."""
    grain = max(least, 2 ** (length.bit_length() - 3))
    return int(math.ceil(length / grain) * grain)
