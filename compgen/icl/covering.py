"""Rankings that start with a few rows which together hold all of a query's terms."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from compgen.icl.index import Index, ranked


def cover_first(
    index: Index, terms: Iterable[Hashable], similarity: np.ndarray, *, fewest: bool
) -> Iterator[tuple[int, float]]:
    """Covers every term that some row holds, and then goes on by similarity.

    With `fewest`, each pick is the row that adds most terms, and similarity breaks ties. Without,
    it is the most similar row that adds any, which departs least from the plain ranking.
    """
    missing = set(index.known(terms))
    picked = set()
    gains = index.shared(missing)
    while missing:
        rows = np.flatnonzero(gains >= (gains.max() if fewest else 1))
        row = int(rows[similarity[rows].argmax()])
        picked.add(row)
        yield row, float(similarity[row])
        added = {term for term in missing if index.holds(row, term)}
        missing -= added
        gains -= index.shared(added)
    yield from (pair for pair in ranked(similarity) if pair[0] not in picked)
