"""Decoding many inputs: their batches, and the room that each is given."""

import math
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from jax.sharding import Mesh

from compgen.decoding.beam import Beam
from compgen.decoding.constraint import Constraint
from compgen.decoding.greedy import Greedy
from compgen.decoding.outputs import Output
from compgen.decoding.rollout import Rollout
from compgen.decoding.sizes import Size, bounds
from compgen.models.axes import batch_shards
from compgen.models.network import LanguageModel, Weights


class Search:
    """Decodes the longest inputs first, since their outputs tend to be the longest too.

    Each step reads the whole cache, so one sized for the limit would make every output pay for
    the longest. Rows are first given the room that most outputs need. The few that fill it start
    again with more.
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
        self._max_tokens = min(max_tokens, bounds(mesh).cached_tokens) // beam
        self._most_rows = max(bounds(mesh).rows // beam, 1)
        self._search: Greedy | Rollout | Beam
        if beam > 1 or (model.recurrent and constraint):
            self._search = Beam(model, mesh, stop_ids, width=beam, best=best, constraint=constraint)
        elif model.recurrent:
            self._search = Rollout(model, mesh, stop_ids)
        else:
            self._search = Greedy(model, mesh, stop_ids, constraint)

    def __call__(
        self,
        weights: Weights,
        inputs: Sequence[np.ndarray],
        limit: int,
        on_batch: Callable[[int], None] = lambda done: None,
    ) -> list[list[Output]]:
        """Each input's `best` outputs of up to `limit` tokens. `on_batch` is told how many end."""
        inputs = [self._model.extend(tokens) for tokens in inputs]
        outputs: dict[int, list[Output]] = {}
        if isinstance(self._search, Greedy):
            self._search.begun.clear()
        waiting = sorted(range(len(inputs)), key=lambda row: -len(inputs[row]))
        room = _bucket(self._usual_length * 5 // 4, 8)
        while waiting:
            # Starting again is not worth it where the input costs more than the room would.
            if limit < 1.5 * room or limit <= len(inputs[waiting[0]]) - self._model.prompt_length:
                room = _bucket(limit, 8)
            for alike, rows, length in self._classes(waiting, inputs, room):
                size = Size(rows, length, min(room, limit), room)
                with jax.set_mesh(self._mesh):
                    for found in self._search(weights, alike, size):
                        ended = {
                            n: f.outputs for n, f in found.items() if f.settled or room >= limit
                        }
                        outputs |= ended
                        if ended:
                            on_batch(len(ended))
            waiting = [row for row in waiting if row not in outputs]
            room *= 3 if len(waiting) > 4 else 8  # The cache of so few costs little.
        return [outputs[row] for row in range(len(inputs))]

    def _classes(
        self, waiting: list[int], inputs: Sequence[np.ndarray], room: int
    ) -> Iterator[tuple[dict[int, np.ndarray], int, int]]:
        """Inputs that share a shape, with a shard's rows and their length. Each is compiled."""
        while waiting:
            length = _bucket(len(inputs[waiting[0]]), 32)
            least = length // 2 if length > 64 else 0
            alike = {row: inputs[row] for row in waiting if len(inputs[row]) >= least}
            share = math.ceil(len(alike) / batch_shards(self._mesh))
            enough = 4 ** math.ceil(math.log2(share) / 2)
            fitting = 2 ** int(math.log2(max(self._max_tokens // (length + room), 1)))
            yield alike, min(enough, fitting, self._most_rows), length
            waiting = waiting[len(alike) :]


def _bucket(length: int, least: int) -> int:
    """Rounds up to a multiple of `least`, or of about an eighth of `length` if that is more."""
    grain = max(least, 2 ** (length.bit_length() - 3))
    return int(math.ceil(length / grain) * grain)
