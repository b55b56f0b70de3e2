"""Decoding many inputs: the size of the pool that they go through, and of its cache."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from compgen.decoding.beam import Beam
from compgen.decoding.constraint import Constraint
from compgen.decoding.greedy import Greedy
from compgen.decoding.guides import BeamGuide, GreedyGuide
from compgen.decoding.loop import PoolShape
from compgen.decoding.outputs import Output
from compgen.decoding.pool import Pool, Zeros
from compgen.models.layers.axes import batch_shards
from compgen.models.network import LanguageModel, Weights
from compgen.models.platforms import LONGEST_DISPATCH_SECONDS, Platform, platform_of
from compgen.turns import in_turns

_COMPILE_SECONDS = 2.0
_ROOMY_SEATS = 32  # Of the one pool in which a small model's long outputs start again.
_LAUNCH_SECONDS = 1e-3  # An accelerator's step takes this long even if it has no work.


class Search:
    """Decodes the longest inputs first, since their outputs tend to be the longest too.

    On an accelerator, compiling takes longer than decoding, so calls share one pool whose cache is
    as long as the limit. On a CPU, or if that leaves memory for too few outputs at a time, the
    first cache is as long as most outputs need, and the few that fill it start again in a longer
    one.
    """

    def __init__(
        self,
        model: LanguageModel,
        mesh: Mesh,
        *,
        stop_ids: Sequence[int],
        usual_length: int,
        max_tokens: int,
        longest: int = 0,
        platform: Platform | None = None,
        beam: int = 1,
        best: int = 1,
        scored: bool = False,
        constraint: Constraint | None = None,
        drafts: bool = True,
    ) -> None:
        """`max_tokens` bounds the inputs and outputs that one device holds at once. `longest` is
        the highest limit that any call will have, if that is known.

        Greedy search computes no log-probability. If one is `scored`, a beam of one stands in.
        """
        self._model, self._mesh, self._constraint = model, mesh, constraint
        self._platform = platform or platform_of(mesh.devices.flat[0])
        self._usual_length, self._longest, self._beam = usual_length, longest, beam
        self._max_tokens = min(max_tokens, self._platform.cached_tokens)
        # A recurrent model can't go back, whether on a wrong draft or on a refused token.
        is_greedy = beam == 1 and not scored and not (model.recurrent and constraint)
        self._drafts = drafts and is_greedy and not model.recurrent
        self._guide = GreedyGuide if is_greedy else BeamGuide
        beams = None if is_greedy else (beam, best)
        self._pool = _shared_pool(model.signature(), mesh, tuple(stop_ids), beams)
        self._words = constraint.words if constraint else 0
        self._token_flops = 2 * sum(map(math.prod, model.shapes().values()))
        self._token_seconds = self._token_flops / platform_of(mesh.devices.flat[0]).flops
        platform = self._platform
        rows = platform.decoding_rows if is_greedy else platform.beam_rows
        self._most_seats = max(rows // beam, 1)
        self._planned: PoolShape | None = None
        self._zeros = Zeros()

    def plan(self, splits: Sequence[Sequence[np.ndarray]]) -> Callable[[Mapping[str, Any]], None]:
        """Chooses one pool for later calls on these inputs, if one suits them all.

        Returns a function that compiles it for a layout of the weights, in any thread.
        """
        lengths = [len(self._model.extend(tokens)) for split in splits for tokens in split]
        shape = None
        if lengths and self._longest:
            shape = self._roomy_shape(lengths, max(map(len, splits)), self._longest)
        self._planned = shape

        def compile_for(layout: Mapping[str, Any]) -> None:
            if shape:
                self._zeros.keep(self._pool.program(layout, shape, self._words).state)

        return compile_for

    def __call__(
        self,
        weights: Weights,
        inputs: Sequence[np.ndarray],
        limit: int,
        on_batch: Callable[[int], None] = lambda done: None,
        texts: Sequence[str] = (),
    ) -> list[list[Output]]:
        """Each input's `best` outputs of up to `limit` tokens.

        After each dispatch, `on_batch` is told how many have ended in it. A grammar that knows the
        input needs the inputs' `texts`.
        """
        inputs = [self._model.extend(tokens) for tokens in inputs]
        outputs: dict[int, list[Output]] = {}
        memory, known = None, dict(enumerate(texts))
        waiting = sorted(range(len(inputs)), key=lambda row: -len(inputs[row]))
        tile = max(self._platform.tile, 8)
        length = _bucket(self._usual_length * 5 // 4, tile)
        again = False
        # A pool that fits closer takes longer to compile than a small model takes to decode. So
        # such a model has two, which validation and testing share.
        longest = max(limit, self._longest)
        is_cheap = 3 * _ROOMY_SEATS * longest * self._token_seconds < _COMPILE_SECONDS
        roomy = self._shared_shape(list(map(len, inputs)), longest) if inputs else None
        while waiting:
            # Starting again is not worth it where the input costs more than the cache would.
            most = longest if is_cheap else limit
            if most < 1.5 * length or most <= len(inputs[waiting[0]]) - self._model.prompt_length:
                length = _bucket(most, tile)
            classes = self._classes(waiting, inputs, length, again, is_cheap)
            if roomy:
                classes, length = iter([({row: inputs[row] for row in waiting}, roomy)]), longest
            for alike, shape in classes:
                under_way, overflowed = len(alike), False
                program, pools = self._pool.program(weights, shape, self._words), []
                for part in self._parts(alike, shape):
                    queued = {row: known.get(row) for row in part}
                    guide = self._guide(self._constraint, queued) if self._constraint else None
                    state = self._zeros(program.state)
                    state = state._replace(memory=memory or state.memory)
                    pools.append(
                        self._pool(program, weights, state, part, min(length, limit), guide)
                    )
                for found, memory in in_turns(pools):  # noqa: B007  The next pool takes it over.
                    ended = {n: f.outputs for n, f in found.items() if f.settled or length >= limit}
                    outputs |= ended
                    on_batch(len(ended))
                    under_way -= len(found)
                    overflowed |= len(ended) < len(found)
                    # The last few would each take steps of the whole pool's cost.
                    if overflowed and under_way <= shape.seats // 16:
                        break
            again = True
            waiting = [row for row in waiting if row not in outputs]
            length *= 3 if len(waiting) > 4 else 8  # The cache of so few costs little.
            length = longest if is_cheap else length
        return [outputs[row] for row in range(len(inputs))]

    def _parts(
        self, inputs: dict[int, np.ndarray], shape: PoolShape
    ) -> list[dict[int, np.ndarray]]:
        """A constrained beam has two pools that take turns, if both would fill and would fit."""
        rows, seats = list(inputs), shape.seats * batch_shards(self._mesh)
        tokens = 2 * shape.seats * (shape.input_length + self._beam * shape.cache_length)
        is_guided_beam = self._constraint and self._guide is BeamGuide
        if not is_guided_beam or len(rows) < 2 * seats or tokens > self._max_tokens:
            return [inputs]
        return [
            {row: inputs[row] for place, row in enumerate(rows) if place // seats % 2 == turn}
            for turn in range(2)
        ]

    def _shared_shape(self, lengths: Sequence[int], limit: int) -> PoolShape | None:
        planned = self._planned
        if planned and planned.input_length >= max(lengths) and planned.cache_length >= limit:
            return planned
        return self._roomy_shape(lengths, len(lengths), limit)

    def _roomy_shape(self, lengths: Sequence[int], count: int, limit: int) -> PoolShape | None:
        """Returns a pool with room for any of these inputs and its longest output.

        Returns None if pools that fit closer would repay compiling them, for `count` inputs.
        """
        platform, share = self._platform, math.ceil(count / batch_shards(self._mesh))
        if not platform.compile_steps:
            return None
        longest = max(lengths)
        length = _bucket(longest, 64 if longest <= 64 else 128)
        cache_length = _bucket(limit, platform.tile)
        if length + self._beam * cache_length > self._max_tokens:
            return None
        # Up to so many seats cost nothing when empty, so the number of inputs need not matter.
        free = _LAUNCH_SECONDS * platform.flops / self._token_flops / max(self._beam, 3)
        enough = 4 ** math.ceil(math.log2(max(share, free, 1)) / 2)
        seats = self._seats(enough, length, cache_length)
        snug = self._seats(enough, int(np.median(lengths)), min(self._usual_length, limit))
        more_steps = share * self._usual_length * (1 / seats - 1 / snug)
        # A model that can't pack its inputs pays for their padding, which is dear in long prompts.
        padding = 0 if self._model.packs_inputs else share * (longest - float(np.mean(lengths)))
        more_steps += padding * self._token_flops / platform.flops / _LAUNCH_SECONDS
        if more_steps > platform.compile_steps:
            return None
        return self._shape(seats, length, cache_length)

    def _seats(self, enough: int, length: int, cache_length: int) -> int:
        tokens = length + self._beam * cache_length
        fitting = 2 ** int(math.log2(max(self._max_tokens // tokens, 1)))
        return int(min(enough, fitting, self._most_seats))

    def _classes(
        self,
        waiting: list[int],
        inputs: Sequence[np.ndarray],
        cache_length: int,
        again: bool,
        is_cheap: bool,
    ) -> Iterator[tuple[dict[int, np.ndarray], PoolShape]]:
        """Inputs of about one length, with the shape that they share."""
        # Pools come in few sizes, so that calls share programs. Outputs that start again are few
        # and take many steps, so their pool fits closer.
        growth = 2 if again else 4
        while waiting:
            length = _bucket(len(inputs[waiting[0]]), 32)
            least = length // 2 if length > 64 else 0
            alike = {row: inputs[row] for row in waiting if len(inputs[row]) >= least}
            share = math.ceil(len(alike) / batch_shards(self._mesh))
            enough = growth ** math.ceil(math.log2(share) / math.log2(growth))
            if again and is_cheap:
                enough = _ROOMY_SEATS if share <= 8 * _ROOMY_SEATS else share
            seats = self._seats(enough, length, cache_length)
            yield alike, self._shape(seats, length, cache_length)
            waiting = waiting[len(alike) :]

    def _shape(self, seats: int, length: int, cache_length: int) -> PoolShape:
        fewest = self._platform.fewest_tokens
        window = min(max(fewest // seats, 8), 32) if self._drafts else 1
        budget = min(seats * window, max(8 * seats // 3, fewest))
        if self._model.packs_inputs:
            tokens = min(max(4 * fewest, budget, length), seats * length)
            group = min(max(seats // 3, min(seats, 4)), 4 * tokens // length)
            tokens = min(tokens, group * length)
        else:
            group = min(seats, max(1, min(max(4, seats // 4), 16 * fewest // length)))
            tokens = group * length
        # Enough inputs to refill every seat many times, unless reading those takes too long.
        groups = 1 if self._constraint else 16 if cache_length <= 128 else 4
        groups *= math.ceil(seats / group)
        affordable = LONGEST_DISPATCH_SECONDS / (tokens * self._token_seconds)
        groups = max(min(groups, int(affordable)), 1)
        return PoolShape(seats, length, cache_length, window, budget, group, tokens, groups)


@functools.lru_cache(8)
def _shared_pool(
    signature: Any, mesh: Mesh, stop_ids: tuple[int, ...], beams: tuple[int, int] | None
) -> Pool:
    """Later runs of the same model in this process then compile nothing."""
    model = jax.tree.unflatten(*signature)
    is_stop = np.isin(np.arange(model.vocab_size), stop_ids)
    return Pool(model, mesh, Beam(is_stop, *beams) if beams else Greedy(is_stop))


def _bucket(length: int, least: int) -> int:
    """Rounds up to a multiple of `least`, or of about an eighth of `length` if that is more."""
    grain = max(least, 2 ** (length.bit_length() - 3))
    return int(math.ceil(length / grain) * grain)
