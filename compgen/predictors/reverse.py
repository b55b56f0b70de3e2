"""The reverse model of `--rerank`: how well a program explains each word of its input.

It is IBM Model 1, so it ignores order, which the parser's own score knows well. What it catches is
a program that leaves out part of the input, as a model does with inputs longer than it has seen.
"""

import collections
import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

from compgen.augmenters.alignment import translation_table
from compgen.data.examples import Example
from compgen.data.sampling import sample
from compgen.forms.words import words

_MOST_ROWS, _MOST_CELLS = 10_000, 10_000  # A row costs its words times its symbols.
_UNEXPLAINED = 1e-4  # The probability of a word that nothing in the program calls for.
_LEAST_KEPT = 1e-3


@dataclasses.dataclass(frozen=True)
class ReverseModel:
    # p(word | symbol), by word and then by symbol. The symbol "" is in every program.
    table: Mapping[str, Mapping[str, float]]

    @functools.cached_property
    def _symbols(self) -> set[str]:
        return {symbol for row in self.table.values() for symbol in row}

    def log_probability(self, source: str, target: str) -> float:
        """A symbol that training lacks explains only itself, as a copied name does."""
        symbols = ["", *dict.fromkeys(words(target))]
        copied = set(symbols) - self._symbols
        total = 0.0
        for word in words(source):
            row = self.table.get(word, {})
            explained = sum(row.get(symbol, 0.0) for symbol in symbols) + (word in copied)
            total += math.log(_UNEXPLAINED + explained / len(symbols))
        return total


def learn(train: Sequence[Example]) -> dict[str, dict[str, float]]:
    """Returns a `ReverseModel`'s table."""
    rows = [
        ([*dict.fromkeys(words(example.target))], words(example.input))
        for example in sample(train, _MOST_ROWS)
    ]
    rows = [(symbols, said) for symbols, said in rows if 0 < len(symbols) * len(said) < _MOST_CELLS]
    table = collections.defaultdict[str, dict[str, float]](dict)
    for (symbol, word), p in translation_table(rows).items() if rows else ():
        if p >= _LEAST_KEPT:
            table[word][symbol] = round(p, 4)
    return dict(table)
