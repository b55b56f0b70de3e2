"""Between a task's text and the sides of rules, and a file of rules."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from compgen.csl.rules import SLOTS, Rule, Vocabulary, renumbered, slots
from compgen.data.examples import Example
from compgen.errors import UserError
from compgen.forms.grammars import notation, symbols
from compgen.forms.spacing import Spacing

FORMAT = 1

_SLOT_NAME = re.compile(r"NT_([1-8])")
_RESERVED = re.compile(r"NT_\d+$|[#%\\]")


def words(text: str) -> list[str]:
    """An input's tokens. Punctuation that ends a word is one of its own."""
    return re.findall(r"\S+?(?=[?!.,;:]?(?!\S))", text)


class Spelling:
    def __init__(
        self, tokens: Iterable[str], signs: str, inputs: Spacing, targets: Spacing
    ) -> None:
        self.signs, self.vocabulary = signs, Vocabulary(tokens)
        self._inputs, self._targets = inputs, targets

    @classmethod
    def of(cls, train: Sequence[Example], signs: str) -> Self:
        scan = functools.partial(symbols.scan, signs=signs)
        return cls(
            (token for e in train for token in words(e.input) + scan(e.target)),
            signs,
            Spacing.of((e.input for e in train), words),
            Spacing.of((e.target for e in train), scan),
        )

    def to_record(self) -> dict[str, Any]:
        spacings = {"inputs": self._inputs.habits, "targets": self._targets.habits}
        return {"tokens": self.vocabulary.tokens, "signs": self.signs, **spacings}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Each token has the code that it had, so rules can be stored as they are."""
        spelling = cls((), record["signs"], Spacing(record["inputs"]), Spacing(record["targets"]))
        spelling.vocabulary.encode(record["tokens"])
        return spelling

    def pair(self, example: Example) -> Rule:
        encode = self.vocabulary.encode
        return Rule(encode(words(example.input)), encode(symbols.scan(example.target, self.signs)))

    def texts(self, pair: Rule) -> tuple[str, str]:
        decode = self.vocabulary.decode
        return self._inputs.join(decode(pair.source)), self._targets.join(decode(pair.target))

    def write(self, rules: Iterable[Rule]) -> str:
        """As CSL's authors do: `NT_1 of NT_2 ### NT_1 ( NT_2 )`."""

        def name(code: str) -> str:
            if code in SLOTS:
                return f"NT_{ord(code)}"
            token = self.vocabulary.decode(code)[0].replace("\n", "\\n")
            return "\\" * bool(_RESERVED.match(token)) + token

        ordered = sorted(rules, key=lambda rule: (-rule.arity, rule))
        lines = (" ### ".join(" ".join(map(name, side)) for side in rule) for rule in ordered)
        return "".join(f"{line}\n" for line in (f"%format {FORMAT}", *lines))

    def read(self, text: str, name: str) -> list[Rule]:
        def side(tokens: Iterable[str]) -> str:
            return "".join(
                chr(int(slot[1]))
                if (slot := _SLOT_NAME.fullmatch(token))
                else self.vocabulary.encode([token.removeprefix("\\")])
                for token in tokens
            )

        rules = []
        for number, line in enumerate(map(str.strip, text.split("\n")), 1):
            if line.startswith("%format"):
                notation.check_format(line.removeprefix("%format").strip(), name, FORMAT)
            elif line and not line.startswith("#"):
                left, right = [*re.split(r"\s###\s", line, maxsplit=1), ""][:2]
                source, target = side(left.split()), side(symbols.scan(right, self.signs))
                if not target or sorted(slots(source)) != sorted(set(slots(target))):
                    raise UserError(
                        f"{name}, line {number}: expected `source ### target`, with each slot "
                        f"once in the source and also in the target, and found {line[:80]!r}."
                    )
                rules.append(renumbered(source, target))
        return rules
