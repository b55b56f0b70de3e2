"""Whether two systems differ, judged on the same examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from scipy import special

from compgen.metrics.intervals import Z, mean_interval


@dataclass(frozen=True)
class Difference:
    """The second system's score less the first's, in points."""

    points: float
    interval: tuple[float, float]
    p_value: float
    test: str


def difference(first: Sequence[float], second: Sequence[float]) -> Difference:
    """McNemar's exact test for scores that are right or wrong, else a paired t test."""
    changes = [float(b) - float(a) for a, b in zip(first, second, strict=True)]
    n, mean = len(changes), fmean(changes)
    if {*first, *second} <= {0, 1}:
        fixed, broken = changes.count(1), changes.count(-1)
        p_value = min(1.0, 2 * special.bdtr(min(fixed, broken), fixed + broken, 0.5))
        # Bonett and Price (2012): one more example each way keeps the coverage when few change.
        up, down = (fixed + 1) / (n + 2), (broken + 1) / (n + 2)
        half = Z * math.sqrt((up + down - (up - down) ** 2) / (n + 2))
        low, high, test = up - down - half, up - down + half, "McNemar's exact test"
    elif n == 1:
        low, high, p_value, test = -1, 1, 1.0, "paired t test"
    else:
        error = stdev(changes) / math.sqrt(n)
        p_value = 2 * special.stdtr(n - 1, -abs(mean) / error) if error else float(mean == 0)
        (low, high), test = mean_interval(changes), "paired t test"
    interval = (100 * max(-1.0, min(low, mean)), 100 * min(1.0, max(high, mean)))
    return Difference(100 * mean, interval, float(p_value), test)
