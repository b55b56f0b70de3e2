"""An inverted index over the training rows, on which every lexical retriever is built."""

import functools
import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator

import numpy as np
from scipy import sparse

from compgen.forms import words as scripts

# Lucene's variant of BM25, with the constants that bm25s and rank_bm25 use.
K1, B = 1.5, 0.75


def words(text: str) -> list[str]:
    """In lower case, and without the endings of English plurals.

    In a script with no spaces, the words are the characters and each two that follow each other.
    """
    found = list(map(_singular, scripts.words(text)))
    if text.isascii():
        return found
    pairs = itertools.pairwise(found)
    return found + [a + b for a, b in pairs if scripts.is_unspaced(a) and scripts.is_unspaced(b)]


@functools.lru_cache(maxsize=1 << 16)
def _singular(word: str) -> str:
    if len(word) < 4 or not word.endswith("s") or word.endswith(("us", "ss")):
        return word
    return word[:-3] + "y" if word.endswith("ies") else word[:-1]


class Index:
    """Which rows hold each term. A term is any hashable: a word, a bigram, a compound."""

    def __init__(self, rows: Iterable[Collection[Hashable]]) -> None:
        numbers: dict[Hashable, int] = _Numbering()
        terms: list[int] = []
        ends = [0]
        for row in rows:
            terms += map(numbers.__getitem__, row)
            ends.append(len(terms))
        self._numbers = dict(numbers)
        self.size = len(ends) - 1
        self.lengths = np.diff(ends).astype(np.float32)
        by_row = (np.ones(len(terms), np.float32), np.array(terms, np.int32), np.array(ends))
        self._counts = sparse.csr_array(by_row, shape=(self.size, len(numbers))).tocsc()
        self._counts.sum_duplicates()
        self._frequency = np.diff(self._counts.indptr)
        self.idf = np.log1p((self.size - self._frequency + 0.5) / (self._frequency + 0.5))

    def known(self, terms: Iterable[Hashable]) -> list[int]:
        """The numbers of those terms that some row holds."""
        return [self._numbers[term] for term in terms if term in self._numbers]

    def holds(self, row: int, term: int) -> bool:
        rows = self.rows_with(term)
        place = rows.searchsorted(rows.dtype.type(row))
        return bool(place < len(rows) and rows[place] == row)

    def rows_with(self, term: int) -> np.ndarray:
        return self._counts.indices[self._counts.indptr[term] : self._counts.indptr[term + 1]]

    def bm25(self, terms: Iterable[Hashable]) -> np.ndarray:
        """Each row's score. A term counts as often as the query has it."""
        return self._bm25.sum(self.known(terms))

    def shared(self, terms: Iterable[int]) -> np.ndarray:
        """How many of the numbered terms each row holds."""
        return self._presence.sum(terms)

    @functools.cached_property
    def _bm25(self) -> "_Weights":
        counts = self._counts.data
        norms = K1 * (1 - B + B * self.lengths / (self.lengths.mean() or 1))
        idf = np.repeat(self.idf.astype(np.float32), self._frequency)
        return _Weights(self._counts, idf * counts / (counts + norms[self._counts.indices]))

    @functools.cached_property
    def _presence(self) -> "_Weights":
        return _Weights(self._counts, np.ones_like(self._counts.data))


class _Numbering(dict[Hashable, int]):
    def __missing__(self, term: Hashable) -> int:
        number = self[term] = len(self)
        return number


class _Weights:
    """A weight for each term in each row that holds it.

    The benchmarks' vocabularies are so small that most terms are in many rows. Those are kept
    dense, because adding a whole vector is far quicker than scattering a part of one.
    """

    def __init__(self, pattern: sparse.csc_array, values: np.ndarray) -> None:
        self._size = pattern.shape[0]
        self._terms: list[tuple[np.ndarray | slice, np.ndarray]] = []
        for start, end in itertools.pairwise(pattern.indptr.tolist()):
            rows, weights = pattern.indices[start:end], values[start:end]
            if 32 * len(rows) < self._size:
                self._terms.append((rows, weights))
            else:
                dense = np.zeros(self._size, np.float32)
                dense[rows] = weights
                self._terms.append((slice(None), dense))

    def sum(self, terms: Iterable[int]) -> np.ndarray:
        total = np.zeros(self._size, np.float32)
        for term in terms:
            rows, weights = self._terms[term]
            total[rows] += weights
        return total


def ranked(scores: np.ndarray) -> Iterator[tuple[int, float]]:
    """Rows and their scores, best first, and of equals the earlier. Sorts only what is read."""
    done, wanted = 0, 96
    while done < len(scores):
        wanted = min(wanted, len(scores))
        threshold = np.partition(scores, -wanted)[-wanted]
        rows = np.flatnonzero(scores >= threshold)
        rows = rows[np.argsort(-scores[rows], kind="stable")[done:wanted]]
        yield from zip(rows.tolist(), scores[rows].tolist(), strict=True)
        done, wanted = wanted, 8 * wanted
