"""95% intervals. Values come in as fractions and go out as percentages."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

Z = NormalDist().inv_cdf(0.975)


def student(degrees: float) -> float:
    """The 97.5th percentile of Student's t."""
    from scipy.special import stdtrit  # Slow to import, and training hooks rarely need it.

    return float(stdtrit(degrees, 0.975))


def wilson(hits: float, n: int) -> list[float]:
    """Wilson's score interval, which stays honest at 0 and 100."""
    centre = (hits + Z * Z / 2) / (n + Z * Z)
    half = Z * math.sqrt(hits * (n - hits) / n + Z * Z / 4) / (n + Z * Z)
    return [
        0.0 if hits == 0 else 100 * (centre - half),
        100.0 if hits == n else 100 * (centre + half),
    ]


def mean_interval(values: Sequence[float]) -> list[float]:
    """Student's interval for the mean of two or more values, in their own unit."""
    n, mean = len(values), fmean(values)
    variance = math.fsum((value - mean) ** 2 for value in values) / (n - 1)
    half = student(n - 1) * math.sqrt(variance / n)
    return [mean - half, mean + half]


def estimate(name: str, values: Sequence[float]) -> dict[str, float | list[float]]:
    """`name` and `name_ci` for per-example scores between 0 and 1."""
    n, total = len(values), math.fsum(values)
    if n == 1 or set(values) <= {0, 1}:
        interval = wilson(total, n)
    else:
        low, high = mean_interval(values)
        interval = [max(0.0, 100 * low), min(100.0, 100 * high)]
    return {name: 100 * total / n, f"{name}_ci": interval}
