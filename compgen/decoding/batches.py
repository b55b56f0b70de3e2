"""Inputs cut into batches of one shape, for the searches that take a batch at a time."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from compgen.models.network import LanguageModel


class Padded(NamedTuple):
    """Rows past the last of `numbers` are empty."""

    numbers: list[int]
    tokens: np.ndarray  # [rows, length]
    lengths: np.ndarray
    openings: np.ndarray


def batches(
    model: LanguageModel, inputs: Mapping[int, np.ndarray], rows: int, length: int
) -> Iterator[Padded]:
    numbers = list(inputs)
    for start in range(0, len(numbers), rows):
        tokens = np.zeros((rows, length), np.int32)
        batch = Padded(numbers[start : start + rows], tokens, *np.zeros((2, rows), np.int32))
        for row, values in enumerate(inputs[number] for number in batch.numbers):
            tokens[row, : len(values)] = values
            batch.lengths[row], batch.openings[row] = len(values), model.opening(values)
        yield batch
