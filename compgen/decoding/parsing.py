"""Earley's algorithm, arranged so that prefixes with the same future end in the same object.

A row holds only what remains to be read. `f ( a ,` and `g ( h ( b ) ,` therefore share one, if both
functions take two arguments. Every row and every move between rows is computed once.
"""

import collections
from typing import NamedTuple

from compgen.forms.grammars.grammar import ROOT, Grammar
from compgen.forms.grammars.symbols import is_nonterminal

# The symbols still to be read, the nonterminal that they complete, and the row where it began.
Item = tuple[tuple[str, ...], str, "Row | None"]


class _Predicted(NamedTuple):
    """The productions that may begin at a row."""

    by_first: dict[str, list[tuple[tuple[str, ...], str]]]  # The rest, and the left side.
    terminals: frozenset[str]  # All that the row can read next.


class Row:
    __slots__ = ("after", "predicted", "waiting")

    def __init__(self, waiting: dict[str, list[Item]], predicted: _Predicted) -> None:
        self.waiting = waiting  # By their next symbol, the items that began earlier, past it.
        self.predicted = predicted
        self.after: dict[frozenset[str], Row] = {}


class Parser:
    def __init__(self, grammar: Grammar) -> None:
        self._rights = collections.defaultdict[str, list[tuple[str, ...]]](list)
        for left, right in grammar.productions:
            self._rights[left].append(right)
        self._rows: dict[frozenset[Item], Row] = {}
        self._predictions: dict[frozenset[str], _Predicted] = {}
        self.first = self._row(frozenset([((ROOT,), "", None)]))

    def after(self, row: Row, terminals: frozenset[str]) -> Row:
        """Returns the row after a token that may be read as any of these terminals."""
        if terminals not in row.after:
            row.after[terminals] = self._row(_advance(row, terminals))
        return row.after[terminals]

    def _row(self, items: frozenset[Item]) -> Row:
        if items not in self._rows:
            waiting: dict[str, list[Item]] = {}
            for rest, left, origin in items:
                waiting.setdefault(rest[0], []).append((rest[1:], left, origin))
            self._rows[items] = Row(waiting, self._predict(frozenset(waiting)))
        return self._rows[items]

    def _predict(self, wanted: frozenset[str]) -> _Predicted:
        if wanted not in self._predictions:
            by_first: dict[str, list[tuple[tuple[str, ...], str]]] = {}
            reached, agenda = set(wanted), list(wanted)
            while agenda:
                for right in self._rights.get(left := agenda.pop(), ()):
                    by_first.setdefault(right[0], []).append((right[1:], left))
                    if right[0] not in reached:
                        reached.add(right[0])
                        agenda.append(right[0])
            terminals = frozenset(symbol for symbol in reached if not is_nonterminal(symbol))
            self._predictions[wanted] = _Predicted(by_first, terminals)
        return self._predictions[wanted]


def _advance(row: Row, terminals: frozenset[str]) -> frozenset[Item]:
    items: set[Item] = set()
    read = {(terminal, row) for terminal in terminals}
    agenda = list(read)
    while agenda:
        symbol, start = agenda.pop()
        begun = [(rest, left, start) for rest, left in start.predicted.by_first.get(symbol, ())]
        for rest, left, origin in (*start.waiting.get(symbol, ()), *begun):
            if rest:
                items.add((rest, *_outermost(left, origin)))
            elif origin is None:  # The text may end here, which an item must record.
                items.add((("",), "", None))
            elif (left, origin) not in read:
                read.add((left, origin))
                agenda.append((left, origin))
    return frozenset(items)


def _outermost(left: str, origin: Row | None) -> tuple[str, Row | None]:
    """Skips a nonterminal whose end only ends another, so that a list's length is forgotten."""
    if origin and left not in origin.predicted.by_first:
        (rest, outer, earlier), *others = origin.waiting[left]
        if not rest and not others:
            return outer, earlier
    return left, origin
