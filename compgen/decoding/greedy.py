"""Greedy search, in steps that are all of one size and hold almost no padding.

A step feeds each output under way its last token, and spends the rest of its budget on guesses at
the tokens after that. An output keeps the model's choices up to the first wrong guess, so it is
what one token a step would give. A finished output's row goes to a waiting input.
"""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jax.sharding import Mesh

from compgen.decoding.constraint import Constraint, Matcher
from compgen.decoding.drafts import Ngrams
from compgen.decoding.outputs import Found, Output
from compgen.decoding.pool import CHOICES, Pool, PoolShape, Programs
from compgen.decoding.sizes import Size, bounds
from compgen.models.network import LanguageModel, Weights

_WINDOW = 8  # The most tokens that a step feeds one output.


@dataclasses.dataclass
class _Row:
    number: int  # Of its input.
    tokens: list[int]  # The model's opening token, and the output so far.
    matcher: Matcher | None
    # Those of this step that are yet to be checked.
    guesses: Iterator[int] = dataclasses.field(init=False)
    finished: bool = False
    failed: bool = False  # The logits were not finite.


class Greedy:
    def __init__(
        self,
        model: LanguageModel,
        mesh: Mesh,
        stop_ids: Sequence[int],
        constraint: Constraint | None,
    ) -> None:
        self._model, self._mesh = model, mesh
        self._stop_ids = frozenset(stop_ids)
        self._constraint = constraint
        self._programs = Programs(model, mesh)
        # By input, what it wrote before it ran out of room. That makes good guesses next time.
        self.begun: dict[int, list[int]] = {}

    def __call__(
        self, weights: Weights, inputs: Mapping[int, np.ndarray], size: Size
    ) -> Iterator[dict[int, Found]]:
        """After each step, what it has ended."""
        rows, length, steps, room = size
        ngrams, again = Ngrams(), [number for number in inputs if number in self.begun]
        for number in again:
            ngrams.learn(self.begun.pop(number))
        window = _WINDOW * (4 if again and rows <= 4 else 1)
        pool = Pool(self._programs, weights, self._shape(rows, length, room, window))
        groups = collections.deque(_groups(inputs, pool.shape))
        shards: list[dict[int, _Row]] = [{} for _ in range(pool.shards)]
        while groups or any(shards):
            while groups and all(
                len(s) + len(g) <= rows for s, g in zip(shards, groups, strict=False)
            ):
                taken = [groups.popleft() if groups else {} for _ in shards]
                pool.admit(
                    [self._seat(*pair, rows, ngrams) for pair in zip(shards, taken, strict=True)]
                )
            self._step(pool, shards, ngrams, steps)
            found = {}
            for shard in shards:
                for seat, row in list(shard.items()):
                    if row.finished or row.failed or len(row.tokens) > steps:
                        output = Output(np.array(row.tokens[1:], np.int32), row.finished)
                        found[shard.pop(seat).number] = Found([output], row.finished or row.failed)
                        if not found[row.number].settled:
                            self.begun[row.number] = row.tokens
            yield found

    def _shape(self, rows: int, length: int, room: int, window: int) -> PoolShape:
        fewest = bounds(self._mesh).fewest_tokens
        budget = min(rows * window, max(8 * rows // 3, fewest))
        if self._model.packs_inputs:
            tokens = min(max(4 * fewest, length), rows * length)
            group = min(rows, 4 * tokens // length)
        else:
            group = min(rows, max(1, min(max(4, rows // 4), 16 * fewest // length)))
            tokens = group * length
        return PoolShape(rows, length, room, window, budget, group, tokens)

    def _seat(
        self, shard: dict[int, _Row], group: Mapping[int, np.ndarray], rows: int, ngrams: Ngrams
    ) -> dict[int, np.ndarray]:
        seated = {}
        free = [seat for seat in range(rows) if seat not in shard]
        for seat, (number, tokens) in zip(free, group.items(), strict=False):
            matcher = self._constraint.start() if self._constraint else None
            shard[seat] = _Row(number, [self._model.opening(tokens)], matcher)
            seated[seat] = tokens
            ngrams.learn(tokens.tolist())  # Outputs copy from inputs, and from exemplars.
        return seated

    def _step(
        self, pool: Pool, shards: Sequence[dict[int, _Row]], ngrams: Ngrams, steps: int
    ) -> None:
        shape = pool.shape
        tokens = np.zeros((len(shards), shape.budget), np.int32)
        counts, starts = np.zeros((2, len(shards), shape.rows), np.int32)
        asked: dict[int, _Row] = {}  # By the place in the step of a row's next token.
        for number, shard in enumerate(shards):
            seats = sorted(shard)
            outputs = [shard[seat].tokens for seat in seats]
            most = [min(shape.window - 1, steps - len(output)) for output in outputs]
            drafts = ngrams.drafts(outputs, shape.budget - len(seats), most)
            fed: list[int] = []
            for seat, output, draft in zip(seats, outputs, drafts, strict=True):
                asked[number * shape.budget + len(fed)] = shard[seat]
                shard[seat].guesses = iter(draft)
                counts[number, seat], starts[number, seat] = 1 + len(draft), len(output) - 1
                fed += [output[-1], *draft]
            tokens[number, : len(fed)] = fed
        best = pool.step(tokens, counts, starts).ravel().tolist()

        before = [(row, len(row.tokens)) for row in asked.values()]
        while asked:
            refused = {}
            for place, row in asked.items():
                while not row.matcher or Constraint.takes(row.matcher, best[place]):
                    if not self._write(row, best[place]):
                        break
                    place += 1
                else:
                    refused[place] = row
            asked = self._mend(pool, refused)
        for row, count in before:
            ngrams.learn(row.tokens, count)

    def _mend(self, pool: Pool, refused: Mapping[int, _Row]) -> dict[int, _Row]:
        """Takes the best token that the grammar allows. Gives the rows that had guessed it."""
        guessed = {}
        for start in range(0, len(refused), CHOICES):
            assert self._constraint
            places = list(refused)[start : start + CHOICES]
            matchers = {number: refused[place].matcher for number, place in enumerate(places)}
            chosen = pool.choose(places, self._constraint.mask(matchers, CHOICES))
            for place, token in zip(places, chosen, strict=True):
                row = refused[place]
                row.failed = token < 0
                if not row.failed:
                    row.matcher = Constraint.after(row.matcher, token)
                    if self._write(row, token):
                        guessed[place + 1] = row
        return guessed

    def _write(self, row: _Row, token: int) -> bool:
        """Whether the token was guessed, so that the step also holds the one after it."""
        row.tokens.append(token)
        row.finished = token in self._stop_ids
        return not row.finished and next(row.guesses, None) == token


def _groups(inputs: Mapping[int, np.ndarray], shape: PoolShape) -> list[dict[int, np.ndarray]]:
    """The inputs in their order, cut into the groups that are read at once."""
    groups: list[dict[int, np.ndarray]] = []
    size = 0
    for number, tokens in inputs.items():
        size += len(tokens)
        if not groups or len(groups[-1]) == shape.group or size > shape.group_tokens:
            groups.append({})
            size = len(tokens)
        groups[-1][number] = tokens
    return groups
