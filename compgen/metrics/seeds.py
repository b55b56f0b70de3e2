"""Differences between systems that were each trained with several seeds.

A mean score is uncertain twice over: other test examples would give another, and so would other
seeds. The two parts are estimated apart, as in two-way clustering (Cameron, Gelbach and Miller,
2011). Each gets the t quantile of its own degrees of freedom (Banerjee, 1961), since those of the
seeds are so few.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special

from compgen.metrics.paired import Difference

TEST = "seeds and examples"


class _Part(NamedTuple):
    variance: float
    degrees: int


def paired(first: ArrayLike, second: ArrayLike, groups: Sequence[Hashable] = ()) -> Difference:
    """Each system is [seeds, examples], on the same examples. Those of one group fail together."""
    one, other = np.asarray(first, float), np.asarray(second, float)
    change = other.mean(axis=0) - one.mean(axis=0)
    seeds = _of_seeds([(one, groups), (other, groups)])
    return _difference(change.mean(), [_of_examples(change, groups), seeds])


def unpaired(
    first: ArrayLike, second: ArrayLike, groups: tuple[Sequence[Hashable], ...] = ((), ())
) -> Difference:
    """As `paired`, for systems that each have examples and groups of their own."""
    sides = [(np.asarray(x, float), each) for x, each in zip((first, second), groups, strict=True)]
    parts = [_of_examples(scores.mean(axis=0), each) for scores, each in sides]
    return _difference(sides[1][0].mean() - sides[0][0].mean(), [*parts, _of_seeds(sides)])


def _totals(values: NDArray[np.float64], groups: Sequence[Hashable]) -> NDArray[np.float64]:
    numbers: dict[Hashable, int] = {}
    places = [numbers.setdefault(group, len(numbers)) for group in groups or range(len(values))]
    return np.bincount(places, values).astype(float)


def _of_examples(values: NDArray[np.float64], groups: Sequence[Hashable]) -> _Part:
    """It includes the noise of a single seed on a single example."""
    n, totals = len(values), _totals(values - values.mean(), groups)
    sizes = _totals(np.ones(n), groups)
    effective = n**2 / (sizes**2).sum()  # Kish's number of groups, which is less if some are large.
    if effective < 2:
        return _Part(1.0, 1)
    # One more example that differs keeps the interval from vanishing where all agree.
    variance = ((totals**2).sum() * effective / (effective - 1) + 1) / n**2
    return _Part(variance, round(effective) - 1)


def _of_seeds(sides: Sequence[tuple[NDArray[np.float64], Sequence[Hashable]]]) -> _Part:
    """What seeds do to all examples at once. The systems are taken to vary alike."""
    squares = noise = degrees = 0.0
    for scores, groups in sides:
        deviations = scores - scores.mean(axis=0)
        means = deviations.mean(axis=1, keepdims=True)
        totals = np.array([_totals(row, groups) for row in deviations - means])
        noise += (totals**2).sum() / scores.shape[1] ** 2
        squares += (means**2).sum()
        degrees += len(scores) - 1
    if not degrees:
        return _Part(0.0, 1)
    # The examples' part has the noise too. With few seeds, taking it all out often leaves nothing.
    squares -= noise * max(1 - 1.5 / degrees, 0)
    return _Part(max(squares, 0) / degrees * sum(1 / len(s) for s, _ in sides), int(degrees))


def _difference(mean: float, parts: Sequence[_Part]) -> Difference:
    def half(alpha: float) -> float:
        return math.sqrt(sum(special.stdtrit(d, alpha / 2) ** 2 * v for v, d in parts))

    least = 1e-12
    p_value = least
    if half(least) > abs(mean):
        p_value = optimize.brentq(lambda alpha: half(alpha) - abs(mean), least, 1) if mean else 1.0
    low, high = max(mean - half(0.05), -1), min(mean + half(0.05), 1)
    return Difference(100 * float(mean), (100 * float(low), 100 * float(high)), p_value, TEST)
