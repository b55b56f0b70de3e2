"""CSL from end to end, on a task's text."""

import logging
from collections.abc import Sequence
from typing import Any

from compgen.csl import fitting, induction, sampling, seeds
from compgen.csl.derivations import derives
from compgen.csl.objective import Objective
from compgen.csl.parser import LONGEST_INPUT, CslParser
from compgen.csl.settings import Recipe
from compgen.csl.spelling import Spelling, words
from compgen.csl.target_types import Typing
from compgen.data.examples import Example
from compgen.errors import GaveUp
from compgen.forms.formalism import Formalism
from compgen.forms.grammars import inference
from compgen.forms.grammars.grammar import Grammar
from compgen.metrics.matching import exact_match

logger = logging.getLogger(__name__)

# A sample may be this many times as long as the longest training row.
_GROWTH = 4


class Learner:
    """Making one induces the rules and trains their model."""

    def __init__(
        self,
        train: Sequence[Example],
        formalism: Formalism,
        recipe: Recipe,
        *,
        grammar: Grammar | None = None,
        seed_rules: tuple[str, str] = ("", ""),
    ) -> None:
        """`grammar` replaces both inferred ones. `seed_rules` are a file's text and its name."""
        train = _short(train)
        targets = [example.target for example in train]
        self._recipe, self._formalism = recipe, formalism
        self._loose = grammar or inference.infer(targets, formalism)
        self.tight = grammar or inference.infer(targets, formalism, tight=True)
        self._typed = bool(grammar) or not inference.is_flat(formalism)
        self._spelling = spelling = Spelling.of(train, self._loose.signs)
        self._pairs = pairs = [spelling.pair(example) for example in train]
        self._seeds = seeds.find(pairs, spelling.vocabulary) | set(spelling.read(*seed_rules))
        typing = Typing(self._loose, spelling.vocabulary)
        self.rules = induction.induce(pairs, self._seeds, lambda t: bool(typing.of(t)), recipe)
        self._model = fitting.fit(self.rules, pairs, recipe)

    @property
    def parser(self) -> CslParser:
        return CslParser(self._spelling, self._model, self._loose)

    def sample(self, count: int) -> list[Example]:
        typing = Typing(self.tight, self._spelling.vocabulary) if self._typed else None
        source, target = (
            _GROWTH * max(map(len, sides)) for sides in zip(*self._pairs, strict=True)
        )
        pairs = sampling.sample(self._model, typing, self._recipe, count, (source, target))
        texts = {pair: self._spelling.texts(pair) for pair in set(pairs)}
        return [Example(f"csl-{number}", *texts[pair]) for number, pair in enumerate(pairs)]

    def score(self, examples: Sequence[Example]) -> dict[str, Any]:
        """CSL as a parser, in percent. It abstains where its best output is malformed."""
        parsed = derived = right = 0
        for example in examples:
            pair = self._spelling.pair(example)
            if len(pair.source) > LONGEST_INPUT or not (best := self._model.predict(pair.source)):
                continue
            parsed += 1
            derived += best == pair.target or derives(pair, self.rules.inside(*pair))
            text = self._spelling.texts(pair._replace(target=best))[1]
            right += exact_match(text, example.target, self._formalism) and self._loose.accepts(
                text
            )
        counts = {"coverage": parsed, "derivable": derived, "exact_match": right}
        return {"n": len(examples)} | {
            k: 100 * v / max(len(examples), 1) for k, v in counts.items()
        }

    def summary(self) -> dict[str, Any]:
        objective, rules = Objective(self._pairs, self._recipe), self.rules.rules
        return {
            "rules": len(rules),
            "seeds": len(self._seeds),
            "size": sum(map(objective.size, rules)),
            "penalty": round(sum(map(objective.penalty, rules)), 2),
        }

    def rules_text(self) -> str:
        return self._spelling.write(self.rules.rules)


def _short(train: Sequence[Example]) -> list[Example]:
    kept = [e for e in train if 0 < len(words(e.input)) <= LONGEST_INPUT and e.target.strip()]
    if 2 * len(kept) <= len(train):
        raise GaveUp(
            f"CSL takes inputs of up to {LONGEST_INPUT} words, and only {len(kept):,} of the "
            f"{len(train):,} training inputs are that short."
        )
    if len(kept) < len(train):
        logger.warning(
            "CSL learns nothing from %d inputs of over %d words. They stay in the training data.",
            *(len(train) - len(kept), LONGEST_INPUT),
        )
    return kept
