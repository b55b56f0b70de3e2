"""Which examples each step trains on: a pure function of the seed and the step."""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

_WINDOW = 32  # Steps whose examples are dealt out together.


class Order:
    """Draws from one or more data sets, each in shuffled epochs, at exact rates.

    The examples of some consecutive steps are dealt out so that each step has about as many
    tokens as the next. Every step then fills the same fixed shape, where batches drawn at random
    would need a fifth more room or spill over. Each step still mixes short and long examples.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        rates: Sequence[float],
        costs: np.ndarray,
        batch_size: int,
        seed: int,
    ) -> None:
        """`costs` has a token count for each example of the data sets, laid end to end."""
        self._sizes = sizes
        self._rates = [Fraction(rate) for rate in rates]
        self._costs = costs
        self._batch_size = batch_size
        self._seed = seed
        self._window = max(1, min(_WINDOW, sum(sizes) // batch_size))
        self._deal = functools.lru_cache(2)(self._deal_window)
        self._epoch = functools.lru_cache(2 * len(sizes))(self._shuffle)

    def __call__(self, step: int) -> np.ndarray:
        """The indices of the examples of a step, counted from 0."""
        return self._deal(step // self._window)[step % self._window]

    def unseen(self, steps: int) -> np.ndarray:
        """Whether each example is in none of the first `steps` steps."""
        whole = steps - steps % self._window
        shares = self._shares(whole * self._batch_size)
        seen = np.concatenate(
            [np.argsort(self._epoch(source, 0)) < share for source, share in enumerate(shares)]
        )
        for step in range(whole, steps):
            seen[self(step)] = True
        return ~seen

    def _shuffle(self, source: int, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._seed, 0, source, epoch]).permutation(
            self._sizes[source]
        )

    def _shares(self, drawn: int) -> list[int]:
        """How many of the first `drawn` examples each data set gives. None ever falls."""
        shares = []
        for source, rate in enumerate(self._rates):
            shares.append(math.floor(drawn * rate / sum(self._rates[source:])))
            drawn -= shares[-1]
        return shares

    def _draw(self, start: int, stop: int) -> np.ndarray:
        indices = []
        offset = 0
        spans = zip(self._sizes, self._shares(start), self._shares(stop), strict=True)
        for source, (size, first, last) in enumerate(spans):
            for epoch in range(first // size, -(-last // size)):
                span = slice(max(first - epoch * size, 0), last - epoch * size)
                indices.append(offset + self._epoch(source, epoch)[span])
            offset += size
        return np.concatenate(indices)

    def _deal_window(self, window: int) -> np.ndarray:
        count = self._window * self._batch_size
        rng = np.random.default_rng([self._seed, 1, window])
        drawn = rng.permutation(self._draw(window * count, (window + 1) * count))
        drawn = drawn[np.argsort(-self._costs[drawn], kind="stable")]
        steps = np.empty((self._window, self._batch_size), np.int64)
        totals = np.zeros(self._window, np.int64)
        for column, hand in enumerate(drawn.reshape(self._batch_size, self._window)):
            steps[np.argsort(totals, kind="stable"), column] = hand  # Longest to the lightest.
            totals += self._costs[steps[:, column]]
        return rng.permutation(steps)
