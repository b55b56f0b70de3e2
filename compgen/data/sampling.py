"""Seeded orders and subsets, the same on every machine and in every version of Python."""

import hashlib
from collections import Counter
from collections.abc import Container, Sequence

from compgen.data.examples import Example
from compgen.errors import UserError


def permutation(size: int, seed: int) -> list[int]:
    """The numbers below `size` in a random order. `random.shuffle` makes no promise to stay."""
    return sorted(range(size), key=lambda i: hashlib.sha256(b"%d %d" % (seed, i)).digest())


def sample(
    examples: Sequence[Example],
    limit: int | None,
    *,
    seed: int = 0,
    per_category: bool = False,
    last: Container[str] = (),
) -> list[Example]:
    """Up to `limit` examples, or that many of each category, in their own order.

    A smaller sample is part of a larger one with the same seed. Examples whose ids are in `last`
    are drawn only when no others are left.
    """
    if limit is None:
        return list(examples)
    if limit < 1:
        raise UserError(f"A limit must be 1 or more, not {limit}.")
    taken: Counter[str | None] = Counter()
    chosen = []
    for i in sorted(permutation(len(examples), seed), key=lambda i: examples[i].id in last):
        pool = examples[i].category if per_category else None
        if taken[pool] < limit:
            taken[pool] += 1
            chosen.append(i)
    return [examples[i] for i in sorted(chosen)]
