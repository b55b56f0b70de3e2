"""Synchronous rules, and matching their sides.

A side is a string with one character for each token, so that matching runs at the speed of
`str.find`. Slot n is the character n, and a `Vocabulary` gives out those from 16 up.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

SLOTS = "".join(map(chr, range(1, 16)))
_SLOT = re.compile(f"[{re.escape(SLOTS)}]")


class Rule(NamedTuple):
    """Slots are numbered from 1 in the order of the source. An example is a rule with none."""

    source: str
    target: str

    @property
    def arity(self) -> int:
        return len(pieces(self.source)) - 1


class Vocabulary:
    def __init__(self, tokens: Iterable[str] = ()) -> None:
        self._codes: dict[str, str] = {}
        self._tokens: dict[str, str] = {}
        self.encode(sorted(set(tokens)))  # So that sides sort as their words do.

    @property
    def tokens(self) -> list[str]:
        """In the order of their codes."""
        return list(self._codes)

    def encode(self, tokens: Iterable[str]) -> str:
        return "".join([self._codes.get(token) or self._add(token) for token in tokens])

    def decode(self, side: str) -> list[str]:
        """For a side with no slot."""
        return [self._tokens[code] for code in side]

    def _add(self, token: str) -> str:
        self._codes[token] = code = chr(len(SLOTS) + 1 + len(self._codes))
        self._tokens[code] = token
        return code


def slots(side: str) -> list[str]:
    return _SLOT.findall(side)


def is_slot(side: str) -> bool:
    return len(side) == 1 and side in SLOTS


@functools.lru_cache(maxsize=1 << 18)
def pieces(side: str) -> list[str]:
    """What lies before, between and after the slots."""
    return _SLOT.split(side)


def renumbered(source: str, target: str) -> Rule:
    numbers = {ord(slot): number for number, slot in enumerate(slots(source), 1)}
    return Rule(source.translate(numbers), target.translate(numbers))


def fill(side: str, fillers: Sequence[str]) -> str:
    return side.translate(dict(enumerate(fillers, 1))) if fillers else side


def occurs(pattern: str, text: str) -> bool:
    """Whether some stretch of `text` matches, each slot standing for one or more of anything."""
    at = 0
    for piece in pieces(pattern):
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece) + 1
    return True


def matches(pattern: str, text: str, fits: Callable[[str], object]) -> Iterator[tuple[str, ...]]:
    """Each way to match all of `text`, as what the slots cover. Each of those `fits`."""
    parts = pieces(pattern)
    if len(parts) == 1:
        return iter([()] if pattern == text else [])
    if len(text) < len(pattern) or not (text.startswith(parts[0]) and text.endswith(parts[-1])):
        return iter(())
    between, inner = parts[1:-1], text[len(parts[0]) : len(text) - len(parts[-1])]
    for part in between:
        if part not in inner:
            return iter(())
    return _covers(between, inner, fits)


def _covers(
    between: Sequence[str], text: str, fits: Callable[[str], object]
) -> Iterator[tuple[str, ...]]:
    """Yields each way for slots to cover `text`, with these pieces between them.

    As a closure that calls itself, it would leave a cycle to the garbage collector at each match.
    """
    if not between:
        if text and fits(text):
            yield (text,)
        return
    part, others = between[0], between[1:]
    last = len(text) - 1 - len(others) - sum(map(len, others))  # The rest needs so much room.
    at = text.find(part, 1, last)
    while at >= 0:
        if fits(covered := text[:at]):
            for rest in _covers(others, text[at + len(part) :], fits):
                yield (covered, *rest)
        at = text.find(part, at + 1, last)


class ByEnds(dict[str, list[Rule]]):
    """The first and last token of a stretch -> those of some rules that may derive it, in order.

    Most stretches get none, since no rule starts or ends with their token.
    """

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._ends = [(rule.source[0], rule.source[-1], rule) for rule in rules]
        self._firsts = SLOTS + "".join([rule.source[0] for rule in rules])
        self._lasts = SLOTS + "".join([rule.source[-1] for rule in rules])

    def __missing__(self, ends: str) -> list[Rule]:
        first, last = ends[0], ends[1]
        if first not in self._firsts or last not in self._lasts:
            return []
        firsts, lasts = SLOTS + first, SLOTS + last
        self[ends] = found = [rule for a, b, rule in self._ends if a in firsts and b in lasts]
        return found


class RuleSet:
    """Rules in a fixed order, the shortest first, indexed by their terminals."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = sorted(set(rules), key=lambda rule: (len(rule.source + rule.target), rule))
        self.numbers = {rule: number for number, rule in enumerate(self.rules)}
        self._sources, self._targets = (Postings(r[side] for r in self.rules) for side in (0, 1))
        self._by_rarest: dict[str, list[int]] = {}
        for number, rule in enumerate(self.rules):
            self._by_rarest.setdefault(self._sources.rarest(rule.source), []).append(number)

    def inside(self, source: str, target: str | None = None) -> list[Rule]:
        """Those whose sides occur in these."""
        numbers = sorted(n for code in {"", *source} for n in self._by_rarest.get(code, ()))
        return [
            rule
            for rule in map(self.rules.__getitem__, numbers)
            if occurs(rule.source, source) and (target is None or occurs(rule.target, target))
        ]

    def around(self, inner: Rule) -> Iterator[Rule]:
        """Those in whose sides `inner`'s occur."""
        numbers = self._sources.having(inner.source) & self._targets.having(inner.target)
        for rule in map(self.rules.__getitem__, sorted(numbers)):
            if occurs(inner.source, rule.source) and occurs(inner.target, rule.target):
                yield rule


class Postings:
    """Which of some sides hold each terminal."""

    def __init__(self, sides: Iterable[str]) -> None:
        self.sides = list(sides)
        self._all = set(range(len(self.sides)))
        self._having: dict[str, set[int]] = {}
        for number, side in enumerate(self.sides):
            for code in side:
                self._having.setdefault(code, set()).add(number)

    def rarest(self, side: str) -> str:
        """Of its terminals; empty if it has none."""
        return min("".join(pieces(side)), key=lambda code: len(self._having[code]), default="")

    def having(self, pattern: str) -> set[int]:
        """The sides with all of its terminals. The caller must not change the set."""
        sets = [self._having.get(code, set()) for code in set("".join(pieces(pattern)))]
        return set.intersection(*sorted(sets, key=len)) if sets else self._all
