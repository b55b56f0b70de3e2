"""CSL's rules and their model as a parser, which a run can store."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from compgen.csl import cores
from compgen.csl.model import Model
from compgen.csl.rules import Rule, RuleSet
from compgen.csl.spelling import Spelling, words
from compgen.forms.grammars import notation
from compgen.forms.grammars.grammar import Grammar

# Parsing costs at least the cube of an input's length.
LONGEST_INPUT = 80


@dataclasses.dataclass(frozen=True)
class CslParser:
    spelling: Spelling
    model: Model
    grammar: Grammar  # Of well-formed targets.

    def parse(self, texts: Sequence[str]) -> list[str | None]:
        """Returns the target of each one's likeliest derivation, if that is well formed."""
        sources = [self.spelling.vocabulary.encode(words(text)) for text in texts]
        short = [source for source in dict.fromkeys(sources) if 0 < len(source) <= LONGEST_INPUT]
        found = {}
        for source, best in zip(short, cores.spread(self.model.predict, short), strict=True):
            if best and self.grammar.accepts(target := self.spelling.texts(Rule(source, best))[1]):
                found[source] = target
        return [found.get(source) for source in sources]

    def to_record(self) -> dict[str, Any]:
        return {
            "spelling": self.spelling.to_record(),
            "rules": [[list(map(ord, side)) for side in rule] for rule in self.model.grammar.rules],
            "state_logits": self.model.state_logits.round(4).tolist(),
            "rule_logits": self.model.rule_logits.round(4).tolist(),
            "grammar": notation.write(self.grammar),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        rules = RuleSet(Rule(*("".join(map(chr, side)) for side in r)) for r in record["rules"])
        model = Model(rules, np.array(record["state_logits"]), np.array(record["rule_logits"]))
        grammar = notation.read(record["grammar"], "CSL's grammar")
        return cls(Spelling.from_record(record["spelling"]), model, grammar)
