"""Prompt tuning (Lester et al., 2021): a few vectors before the input learn, and nothing else."""

import dataclasses

import jax
import numpy as np

from compgen.errors import at_least
from compgen.models.network import PROMPT, LanguageModel, Weights


@dataclasses.dataclass(frozen=True)
class Prompt:
    """Each of the `length` vectors starts as the embedding of one of the first `tokens` ids.

    T5's vocabulary is sorted by frequency, so these are Lester et al.'s 5,000 commonest tokens.
    """

    length: int = 100
    tokens: int = 5000

    def __post_init__(self) -> None:
        at_least(1, self, "length", "tokens")

    def initial(self, weights: Weights, wanted: jax.ShapeDtypeStruct, seed: int) -> jax.Array:
        pool = min(self.tokens, len(weights["embedding"]))
        ids = np.random.default_rng(seed).choice(pool, self.length, replace=self.length > pool)
        rows = jax.jit(lambda table: table[ids].astype(wanted.dtype), out_shardings=wanted.sharding)
        return rows(weights["embedding"])


def trainable(model: LanguageModel) -> list[str]:
    return [PROMPT]
