"""Guesses at an output's next tokens, from an n-gram model that learns as decoding goes.

Programs are mostly brackets and the pieces of a few names, so most guesses are right. A guess
only decides what the model is asked, and never what it answers.
"""

import heapq
from collections.abc import Sequence

_ORDERS = (1, 2, 4, 8)
_MOST_CONTEXTS = 200_000


class Ngrams:
    def __init__(self) -> None:
        self._counts: dict[tuple[int, ...], _Followers] = {}

    def learn(self, tokens: Sequence[int], start: int = 1) -> None:
        """Counts the tokens from `start` on."""
        if len(self._counts) > _MOST_CONTEXTS:
            self._counts.clear()
        for at in range(start, len(tokens)):
            for context in _contexts(tuple(tokens[max(at - _ORDERS[-1], 0) : at])):
                followers = self._counts.get(context)
                if followers is None:
                    followers = self._counts[context] = _Followers(tokens[at])
                followers.add(tokens[at])

    def guess(self, before: tuple[int, ...]) -> tuple[int, float]:
        """What most often followed the longest known context, and how likely it is. Or 0."""
        known = [found for context in _contexts(before) if (found := self._counts.get(context))]
        token, chance = known[-1].commonest if known else 0, 0.0
        for followers in known:
            chance = (followers.counts.get(token, 0) + chance) / (followers.total + 1)
        return token, chance

    def drafts(
        self, outputs: Sequence[Sequence[int]], budget: int, most: Sequence[int]
    ) -> list[list[int]]:
        """Up to `most` tokens after each output: the `budget` in all that are likeliest to hold."""
        drafts: list[list[int]] = [[] for _ in outputs]
        offers: list[tuple[float, int, tuple[int, ...]]] = []

        def offer(row: int, before: tuple[int, ...], chance: float) -> None:
            if len(drafts[row]) < most[row]:
                token, step = self.guess(before)
                if step:
                    heapq.heappush(offers, (-chance * step, row, (*before, token)[-_ORDERS[-1] :]))

        for row, tokens in enumerate(outputs):
            offer(row, tuple(tokens[-_ORDERS[-1] :]), 1.0)
        while offers and budget > 0:
            against, row, before = heapq.heappop(offers)
            drafts[row].append(before[-1])
            budget -= 1
            offer(row, before, -against)
        return drafts


class _Followers:
    __slots__ = ("commonest", "counts", "total")

    def __init__(self, first: int) -> None:
        self.commonest, self.total = first, 0
        self.counts: dict[int, int] = {}

    def add(self, token: int) -> None:
        self.counts[token] = count = self.counts.get(token, 0) + 1
        self.total += 1
        if count >= self.counts[self.commonest]:
            self.commonest = token


def _contexts(before: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The shortest first."""
    return [before[-order:] for order in _ORDERS if order < 2 * len(before)]
