"""What a target grammar says of a rule's target, whose slots may stand for any nonterminal."""

import functools

from compgen.csl.rules import SLOTS, Vocabulary
from compgen.forms.grammars.grammar import ROOT, Grammar, Place

Types = int  # A bit for each nonterminal.


class Typing:
    def __init__(self, grammar: Grammar, vocabulary: Vocabulary) -> None:
        self._grammar = grammar
        self._bits = {name: 1 << number for number, name in enumerate(grammar.nonterminals)}
        self._anything = dict.fromkeys(self._bits, 0)
        self._terminal = functools.cache(lambda code: grammar.place(*vocabulary.decode(code)))
        self._parse = functools.cache(self._parse_once)
        self.root = self._bits[ROOT]

    def of(self, target: str, known: tuple[Types, ...] = ()) -> Types:
        """What the target can be, if its first slots are of these types."""
        return sum(self._parse(target, known, False))

    def next_slot(self, target: str, known: tuple[Types, ...], wanted: Types) -> Types:
        """What the slot after the `known` ones may be, for the target to be one of `wanted`."""
        allowed = 0
        for whole, slot in self._parse(target, known, True).items():
            allowed |= slot if whole & wanted else 0
        return allowed

    def _parse_once(self, target: str, known: tuple[Types, ...], marks: bool) -> dict[Types, Types]:
        slots: list[Place] = [{n: 0 for n, bit in self._bits.items() if bit & t} for t in known]
        slots += [self._bits if marks else self._anything, *[self._anything] * len(SLOTS)]
        places = [slots[ord(c) - 1] if c in SLOTS else self._terminal(c) for c in target]
        return {self._bits[name]: used for name, used in self._grammar.parse(places).items()}
