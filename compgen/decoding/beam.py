"""Beam search, a batch at a time. The host leads it, step by step.

An output's score is its log-probability under the model, with no length penalty. A grammar only
removes candidates. Every host sees the same candidates, and so makes the same choices.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from compgen.decoding.batches import Padded, batches
from compgen.decoding.constraint import Constraint, Matcher
from compgen.decoding.logits import top
from compgen.decoding.outputs import Found, Output
from compgen.decoding.sizes import Size
from compgen.models.axes import batch_shards, from_host, replicated, rows_sharding
from compgen.models.network import LanguageModel, Weights


class _Hypothesis(NamedTuple):
    tokens: tuple[int, ...]
    score: float
    parent: int  # Its place in the last step's beam.
    matcher: Matcher | None


@dataclasses.dataclass
class _Row:
    live: list[_Hypothesis]  # Like `finished`, the best first.
    finished: list[Output] = dataclasses.field(default_factory=list)


class Beam:
    def __init__(
        self,
        model: LanguageModel,
        mesh: Mesh,
        stop_ids: Sequence[int],
        *,
        width: int,
        best: int,
        constraint: Constraint | None,
    ) -> None:
        self._stop_ids = frozenset(stop_ids)
        self._width = width
        self._best = best
        self._constraint = constraint
        self._model, self._shards = model, batch_shards(mesh)
        self._place = functools.partial(from_host, sharding=rows_sharding(mesh))
        self._prefill = jax.jit(functools.partial(_prefill, model, width), static_argnames="room")
        self._step = jax.jit(functools.partial(_step, model), donate_argnames="cache")
        # Twice the width, so that those that end here leave enough that go on.
        count = min(2 * width, model.vocab_size)
        self._top = jax.jit(functools.partial(top, count), out_shardings=replicated(mesh))

    def __call__(
        self, weights: Weights, inputs: Mapping[int, np.ndarray], size: Size
    ) -> Iterator[dict[int, Found]]:
        """What each batch finds."""
        for batch in batches(self._model, inputs, size.rows * self._shards, size.length):
            yield dict(zip(batch.numbers, self._batch(weights, batch, size), strict=True))

    def _batch(self, weights: Weights, batch: Padded, size: Size) -> list[Found]:
        constraint, shape = self._constraint, (len(batch.tokens), self._width)
        beams = [
            _Row([_Hypothesis((), 0.0, 0, constraint.start() if constraint else None)])
            for _ in batch.numbers
        ]
        parents, tokens = np.zeros((2, *shape), np.int32)
        tokens[:] = batch.openings[:, None]
        read = map(self._place, (batch.tokens, batch.lengths))
        cache = self._prefill(weights, *read, room=size.room)
        for index in range(size.steps):
            token = self._place(tokens.ravel())
            cache, logits = self._step(weights, cache, self._place(parents), token, np.int32(index))
            live = {
                row * self._width + place: hypothesis
                for row, beam in enumerate(beams)
                for place, hypothesis in enumerate(beam.live)
            }
            mask = None
            if constraint:  # While the devices work on the step.
                matchers = {number: hypothesis.matcher for number, hypothesis in live.items()}
                mask = self._place(constraint.mask(matchers, parents.size))
            scores, ids = (np.asarray(a).reshape(*shape, -1) for a in self._top(logits, mask))
            parents, tokens = np.zeros((2, *shape), np.int32)
            for row, beam in enumerate(beams):
                self._advance(beam, scores[row].tolist(), ids[row].tolist())
                for place, hypothesis in enumerate(beam.live):
                    parents[row, place] = hypothesis.parent
                    tokens[row, place] = hypothesis.tokens[-1]
            if not any(beam.live for beam in beams):
                break
        return [Found(beam.finished or [_cut(beam.live)], not beam.live) for beam in beams]

    def _advance(self, beam: _Row, scores: list[list[float]], ids: list[list[int]]) -> None:
        candidates = [
            (hypothesis.score + score, place, token)
            for place, hypothesis in enumerate(beam.live)
            for score, token in zip(scores[place], ids[place], strict=True)
            if score > -np.inf
        ]
        candidates.sort(key=lambda candidate: -candidate[0])
        live: list[_Hypothesis] = []
        for score, place, token in candidates:
            if len(live) == self._width:
                break
            tokens, matcher = (*beam.live[place].tokens, token), beam.live[place].matcher
            if token not in self._stop_ids:
                matcher = Constraint.after(matcher, token)
                live.append(_Hypothesis(tokens, score, place, matcher))
            elif score >= candidates[: self._width][-1][0]:
                beam.finished.append(Output(np.array(tokens, np.int32), True, score))
        beam.finished.sort(key=lambda output: -(output.log_probability or 0))
        del beam.finished[self._best :]
        # A score only falls, so nothing that is behind now can catch up.
        bar = beam.finished[-1].log_probability if len(beam.finished) == self._best else None
        beam.live = live if live and (bar is None or live[0].score > bar) else []


def _cut(live: Sequence[_Hypothesis]) -> Output:
    """With nothing live either, the logits were not finite."""
    tokens, score = live[0][:2] if live else ((), None)
    return Output(np.array(tokens, np.int32), False, score)


def _prefill(
    model: LanguageModel,
    width: int,
    weights: Weights,
    inputs: Int[Array, "batch length"],
    lengths: Int[Array, " batch"],
    room: int,
) -> Any:
    cache = model.bind(weights).prefill(inputs, lengths, room)
    return jax.tree.map(lambda x: jnp.repeat(x, width, axis=0), cache)


def _step(
    model: LanguageModel,
    weights: Weights,
    cache: Any,
    parents: Int[Array, "batch width"],
    token: Int[Array, " batch*width"],
    index: Int[Array, ""],
) -> tuple[Any, Float[Array, "batch*width vocab"]]:
    def follow(x: jax.Array) -> jax.Array:
        beams = x.reshape(*parents.shape, *x.shape[1:])
        return jax.vmap(lambda beam, places: beam[places])(beams, parents).reshape(x.shape)

    # The rest of a cache is the same for the whole of a beam.
    cache = cache._replace(past=jax.tree.map(follow, cache.past))
    cache, logits = model.bind(weights).step(cache, token[:, None], jnp.full_like(token, index))
    return cache, logits[:, 0]
