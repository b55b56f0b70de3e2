"""A grammar that knows the input: an entity or a copied literal must occur in it.

It looks only at tokens, so it serves any grammar and any target form.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from compgen.forms import copies, words
from compgen.forms.grammars import symbols
from compgen.forms.grammars.grammar import ROOT, Grammar, Production, finishing

_CASES: Mapping[str, Callable[[str], str]] = {
    "same": str, "lower": str.lower, "title": str.title, "upper": str.upper,
}  # fmt: skip
_QUOTES = {symbols.STRING: '"', symbols.QUOTED: "'"}
# A class is left open if, by the Good-Turing estimate, more rows than this need a new constant.
_RISK = 0.01


@dataclasses.dataclass(frozen=True)
class Grounded(Grammar):
    # What `learn` returned.
    table: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)

    def for_input(self, text: str) -> Grammar:
        """An input that would leave no string at all keeps the whole grammar."""
        said, folded = set(words.words(text)), text.lower()
        absent = frozenset(
            symbols.terminal(entity)
            for entity in self.table["entities"]
            # Another word may be inflected, and `m1` is not in `m10`.
            if entity.lower() not in (said if copies.is_placeholder(entity) else folded)
        )
        literals = tuple(
            (name, frozenset([*self._copies(name, text), *found["constants"]]))
            for name, found in self.table["literals"].items()
        )
        return self._narrowed(absent, literals)

    def _copies(self, name: str, text: str) -> Iterator[str]:
        found = self.table["literals"][name]
        for span in words.spans(text, found["longest"]):
            for case, padding in found["spellings"]:
                quote = _QUOTES.get(name, "")
                inner = symbols.escaped(_CASES[case](span), quote, self.signs)
                token = f"{quote}{padding}{inner}{padding}{quote}"
                if self.tokens(token) == [token] and name in symbols.readings(token, self.signs):
                    yield token

    @functools.lru_cache(64)  # noqa: B019  Many inputs have the same entities.
    def _narrowed(
        self, absent: frozenset[str], literals: tuple[tuple[str, frozenset[str]], ...]
    ) -> Grammar:
        names = {name: f"##COPIED_{name.strip('<>').upper()}" for name, _ in literals}
        rules = [
            Production(left, tuple(names.get(symbol, symbol) for symbol in right))
            for left, right in self.productions
            if absent.isdisjoint(right)
        ]
        for name, tokens in literals:
            rules += (Production(names[name], (symbols.terminal(t),)) for t in sorted(tokens))
        narrowed = Grammar(tuple(finishing(rules)), self.signs, self.spaces)
        return narrowed if ROOT in narrowed.nonterminals else self


def ground(grammar: Grammar, table: Mapping[str, Any]) -> Grounded:
    return Grounded(grammar.productions, grammar.signs, grammar.spaces, table)


def learn(grammar: Grammar, pairs: Sequence[copies.Pair]) -> dict[str, Any]:
    """Returns which terminals, and which classes of literal, come from the input.

    The targets of `pairs` are as the model writes them.
    """
    known = {symbol for rule in grammar.productions for symbol in rule.right}
    always_said: dict[str, bool] = {}
    literals = collections.defaultdict[str, list[tuple[str, str]]](list)
    pairs = list(dict.fromkeys(pairs))
    for source, target in pairs:
        said = set(words.words(source))
        for token in dict.fromkeys(grammar.tokens(target)):
            own, *classes = symbols.readings(token, grammar.signs)
            if own in known:
                if token.replace("_", "").isalnum():
                    always_said[token] = always_said.get(token, True) and token.lower() in said
            elif name := next(filter(known.__contains__, classes), None):
                literals[name].append((source, token))
    # One symbol may be named after its word by chance. Most of a vocabulary can't be.
    is_the_rule = 2 * sum(always_said.values()) > max(len(always_said), 50)
    found = {
        name: _copying(name, uses, len(pairs), grammar.signs)
        for name, uses in sorted(literals.items())
        if name != symbols.QUOTED_NAME
    }
    return {
        "entities": sorted(
            token
            for token, always in always_said.items()
            if always and (is_the_rule or copies.is_placeholder(token))
        ),
        "literals": {name: each for name, each in found.items() if each},
    }


def _copying(
    name: str, uses: Sequence[tuple[str, str]], rows: int, signs: str
) -> dict[str, Any] | None:
    """Returns how a class's tokens are made from their inputs, or None if too many are not."""
    spellings, constants = set[tuple[str, str]](), collections.Counter[str]()
    longest = 1
    for source, token in uses:
        inner = token[1:-1] if name in _QUOTES else token
        span, padding = inner.strip(), " " * inner.startswith(" ")
        size = len(words.pieces(span))
        written = (
            symbols.escaped(s, _QUOTES.get(name, ""), signs) for s in words.spans(source, size)
        )
        spans = [s for s in written if len(s) == len(span)]
        cases = (case for case, spell in _CASES.items() if span in map(spell, spans))
        if inner == padding + span + padding and (case := next(cases, None)):
            spellings.add((case, padding))
            longest = max(longest, size)
        else:
            constants[token] += 1
    singletons = sum(count == 1 for count in constants.values())
    if 2 * constants.total() > len(uses) or singletons > _RISK * rows:
        return None
    return {
        "spellings": sorted(spellings),
        "longest": 2 * longest + 2,
        "constants": sorted(constants),
    }
