"""Three ways to compare the rows of two queries. None reads more of a prediction than it needs."""

import enum
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

Row = tuple[Any, ...]


class Match(enum.Enum):
    DIFFERENT = enum.auto()
    IN_ANOTHER_ORDER = enum.auto()
    SAME = enum.auto()


def as_sets(gold: list[Row], rows: Iterator[Row]) -> Match:
    wanted, found = set(gold), set()
    for row in rows:
        if row not in wanted:
            return Match.DIFFERENT
        found.add(row)
    return Match.SAME if found == wanted else Match.DIFFERENT


def as_bags(gold: list[Row], rows: Iterator[Row]) -> Match:
    """Numbers that differ only by rounding errors are equal."""
    if (found := _of_same_shape(gold, rows)) is None:
        return Match.DIFFERENT
    if found == gold:
        return Match.SAME
    merged = list(zip(*map(_merged, zip(*gold, *found, strict=True)), strict=True))
    return _compared(merged[: len(gold)], merged[len(gold) :])


def as_bags_with_columns_in_any_order(gold: list[Row], rows: Iterator[Row]) -> Match:
    if (found := _of_same_shape(gold, rows)) is None:
        return Match.DIFFERENT
    # Spider's evaluator first compares rows sorted by their spelling, which can tell 1 from 1.0.
    left, right = (
        [tuple(sorted(row, key=lambda value: f"{value}{type(value)}")) for row in side]
        for side in (gold, found)
    )
    if set(left) != set(right):
        return Match.DIFFERENT
    wanted, columns = (list(zip(*side, strict=True)) for side in (gold, found))
    if left == right and Counter(wanted) == Counter(columns):
        return Match.SAME
    is_same_bag = Counter(gold) == Counter(found) or _can_arrange(wanted, columns)
    return Match.IN_ANOTHER_ORDER if is_same_bag else Match.DIFFERENT


def _of_same_shape(gold: list[Row], rows: Iterator[Row]) -> list[Row] | None:
    found = list(itertools.islice(rows, len(gold) + 1))
    return found if list(map(len, found)) == list(map(len, gold)) else None


def _compared(gold: list[Row], found: list[Row]) -> Match:
    if found == gold:
        return Match.SAME
    return Match.IN_ANOTHER_ORDER if Counter(found) == Counter(gold) else Match.DIFFERENT


def _can_arrange(wanted: list[Row], columns: list[Row]) -> bool:
    """Whether some order of the columns gives the same bag of rows as the wanted ones have."""
    beginnings: list[list[Row]] = [[]]
    while beginnings:
        if len(chosen := beginnings.pop()) == len(wanted):
            return True
        bag = Counter(zip(*wanted[: len(chosen) + 1], strict=True))
        for column in Counter(columns) - Counter(chosen):
            if Counter(zip(*chosen, column, strict=True)) == bag:
                beginnings.append([*chosen, column])
    return False


def _merged(column: Sequence[Any]) -> list[Any]:
    """Gives close numbers one value. Rounding would part two that lie either side of an edge."""
    numbers = sorted({value for value in column if isinstance(value, int | float)})
    first: dict[float, float] = {}
    for low, high in itertools.pairwise(numbers):
        if _is_close(start := first.get(low, low), high):
            first[high] = start
    return [first.get(value, value) for value in column]


def _is_close(low: float, high: float) -> bool:
    """To 9 digits, but two large amounts that differ by a cent or by one are not."""
    are_exact = isinstance(low, int) and isinstance(high, int)
    if are_exact or (low % 1 == high % 1 == 0 and abs(high) < 1e15):
        return False
    return math.isclose(low, high, rel_tol=1e-9) and math.isclose(
        low, high, rel_tol=1e-13, abs_tol=1e-6
    )
