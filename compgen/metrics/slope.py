"""How fast a score changes with model size, and how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from compgen.metrics.intervals import student

# One test set's per-example scores, between 0 and 1: for each model, an array (seeds, examples).
Outcomes = Sequence[NDArray[np.float64]]
# For each test set, a number for each example: the same wherever that example appears.
Examples = Sequence[NDArray[np.int_]]


@dataclass(frozen=True)
class Slope:
    """Points gained for each tenfold of parameters, with a 95% interval."""

    points: float
    low: float
    high: float
    # False if no model was run twice: then the interval knows nothing of the luck of training.
    covers_seeds: bool

    @property
    def direction(self) -> int:
        """1 for rising, -1 for falling, 0 for not distinguishable from flat."""
        return (self.low > 0) - (self.high < 0)


def overlap_factor(parts: Sequence[NDArray[np.float64]], examples: Examples) -> float:
    """How much the variance of a mean over test sets grows because they share examples.

    GeoQuery's splits are cut from the same 880 questions, and SMCalFlow's k-shot tests are one.
    """
    pulls = np.concatenate([(values - values.mean()) / len(values) for values in parts])
    apart = (pulls**2).sum()
    together = (np.bincount(np.concatenate(examples), pulls) ** 2).sum() if examples else apart
    return max(1.0, float(together / apart)) if apart > 1e-20 else 1.0


def slope(
    parameters: Sequence[float], parts: Sequence[Outcomes], examples: Examples = ()
) -> Slope | None:
    """The least-squares slope, against log10(parameters), of the mean score over `parts`.

    The slope is a weighted sum of the models' scores, so each example has a slope of its own, and
    their spread gives the sampling error with the pairing kept. The spread over seeds, pooled over
    the models, is added to it. None without two sizes, or with a part of one example.
    """
    if len(set(parameters)) < 2 or any(part[0].shape[1] < 2 for part in parts):
        return None
    x = np.log10(np.asarray(parameters, float))
    weights = (x - x.mean()) / ((x - x.mean()) ** 2).sum()
    steepest = np.abs(weights).sum() / 2
    total, covers_seeds = 0.0, True
    variances: list[tuple[float, int]] = []  # each with its degrees of freedom
    slopes = [weights @ np.stack([runs.mean(axis=0) for runs in part]) for part in parts]
    overlap = overlap_factor(slopes, examples)
    for part, each in zip(parts, slopes, strict=True):
        n = len(each)
        total += each.mean()
        # One imagined example of the steepest slope: a few that agree must not look certain.
        squares = ((each - each.mean()) ** 2).sum() + steepest**2
        variances.append((overlap * squares / (n - 1) / n, n - 1))
        seeds = np.array([len(runs) for runs in part])
        if repeats := int((seeds - 1).sum()):
            pooled = sum(len(runs) * runs.mean(axis=1).var() for runs in part) / repeats
            variances.append((pooled * (weights**2 / seeds).sum(), repeats))
        else:
            covers_seeds = False
    variance = sum(value for value, _ in variances)
    degrees = variance**2 / sum(value**2 / df for value, df in variances)  # Satterthwaite
    half = student(degrees) * math.sqrt(variance)
    points, low, high = (float(100 * v / len(parts)) for v in (total, total - half, total + half))
    return Slope(points, low, high, covers_seeds)
