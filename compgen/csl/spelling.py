"""Between a task's text and the sides of rules, and a file of rules."""

import collections
import itertools
import re
from collections.abc import Callable, Iterable, Sequence

from compgen.csl.rules import SLOTS, Rule, Vocabulary, renumbered, slots
from compgen.data.examples import Example
from compgen.errors import UserError
from compgen.forms.grammars import notation, symbols

FORMAT = 1

_SLOT_NAME = re.compile(r"NT_([1-8])")
_RESERVED = re.compile(r"NT_\d+$|[#%\\]")


def words(text: str) -> list[str]:
    """An input's tokens. Punctuation that ends a word is one of its own."""
    return re.findall(r"\S+?(?=[?!.,;:]?(?!\S))", text)


class Spacing:
    """Joins tokens as some texts do: `f(a, b)` or `f ( a , b )`."""

    def __init__(self, texts: Iterable[str], tokens: Callable[[str], list[str]]) -> None:
        self._votes: collections.Counter[tuple[str | None, str | None]] = collections.Counter()
        for text in itertools.islice(texts, 5000):
            end, left = 0, None
            for token in tokens(text):
                start, right = text.index(token, end), _kind(token)
                if left is not None:
                    for key in ((left, right), (left, None), (None, right)):
                        self._votes[key] += 1 if start == end else -1
                end, left = start + len(token), right

    def join(self, tokens: Sequence[str]) -> str:
        gaps = map(self._gap, itertools.pairwise(map(_kind, tokens)))
        return "".join(itertools.chain(*zip(tokens, [*gaps, ""], strict=False)))

    def _gap(self, kinds: tuple[str, str]) -> str:
        votes, (left, right) = self._votes, kinds
        if kinds in votes:
            return "" if votes[kinds] > 0 and any(kinds) else " "
        return "" if (left and votes[left, None] > 0) or (right and votes[None, right] > 0) else " "


def _kind(token: str) -> str:
    """Each mark has habits of its own, and all words have the same."""
    return token if len(token) == 1 and not token.isalnum() and token != "_" else ""


class Spelling:
    def __init__(self, train: Sequence[Example], signs: str) -> None:
        self.signs = signs
        self.vocabulary = Vocabulary(
            token for e in train for token in words(e.input) + symbols.scan(e.target, signs)
        )
        self._inputs = Spacing((e.input for e in train), words)
        self._targets = Spacing((e.target for e in train), lambda text: symbols.scan(text, signs))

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
