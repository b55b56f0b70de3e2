"""The rules that induction starts from, and never changes."""

import collections
from collections.abc import Iterator, Sequence

from compgen.csl.rules import Postings, Rule, Vocabulary
from compgen.csl.spelling import words


def find(pairs: Sequence[Rule], vocabulary: Vocabulary) -> set[Rule]:
    """Spans that a target copies from its input, as they are or in quotes, and inflections."""
    pairs = list(dict.fromkeys(pairs))
    found = {rule for pair in pairs for rule in _copies(pair, vocabulary)}
    copied = set("".join(rule.target for rule in found))
    found |= {rule for pair in pairs for rule in _quoted(pair, vocabulary)}
    # Where targets mostly reuse the input's words, as COGS's do, the rest are its words' lemmas.
    if 2 * len(copied) > len(set("".join(pair.target for pair in pairs))):
        found |= set(_lemmas(pairs, vocabulary))
    return found


def new_phrase_rate(pairs: Sequence[Rule], vocabulary: Vocabulary) -> float:
    """Returns the share of the distinct `pairs` that copy a phrase which no other pair copies.

    A phrase has two words or more. This is the leave-one-out estimate of how often a new input
    needs one that no seed has.
    """
    phrases = [
        {
            rule
            for rule in (*_copies(pair, vocabulary), *_quoted(pair, vocabulary))
            if rule.source[1:]
        }
        for pair in pairs
    ]
    counts = collections.Counter(rule for own in phrases for rule in own)
    return sum(any(counts[rule] == 1 for rule in own) for own in phrases) / len(pairs)


def _copies(pair: Rule, vocabulary: Vocabulary) -> Iterator[Rule]:
    """The longest first, with no two overlapping."""
    source, target = pair
    marks = vocabulary.encode([".", "'"])
    longest = 0
    for start in range(len(source)):
        while start + longest < len(source) and source[start : start + longest + 1] in target:
            longest += 1
    for length in range(longest, 0, -1):
        for start in range(len(source) - length + 1):
            span = source[start : start + length]
            if span in target and span[0] not in marks and span[-1] not in marks:
                yield Rule(span, span)
                source = source[:start] + "\1" * length + source[start + length :]
                target = target.replace(span, "\2", 1)


def _quoted(pair: Rule, vocabulary: Vocabulary) -> Iterator[Rule]:
    for code, token in zip(pair.target, vocabulary.decode(pair.target), strict=True):
        if token[0] in "'\"" and (inside := words(token[1:-1].casefold())):
            said = [word.casefold() for word in vocabulary.decode(pair.source)]
            for start in range(len(said)):
                if said[start : start + len(inside)] == inside:
                    yield Rule(pair.source[start : start + len(inside)], code)


def _lemmas(pairs: Sequence[Rule], vocabulary: Vocabulary) -> Iterator[Rule]:
    """A word is a form of a symbol that it resembles and always brings.

    The symbol must come only with its forms, or `that` would be a form of `theme`.
    """
    sources, targets = (Postings(pair[side] for pair in pairs) for side in (0, 1))
    forms = collections.defaultdict(list)
    for word in sorted(set("".join(sources.sides))):
        brought = set.intersection(*(set(pairs[row].target) for row in sources.having(word)))
        for symbol in brought if word not in brought else ():
            if _resemble(*vocabulary.decode(word + symbol)):
                forms[symbol].append(word)
    chosen: dict[str, str] = {}
    for symbol in sorted(forms, key=lambda symbol: (len(targets.having(symbol)), symbol)):
        explained = set().union(*map(sources.having, [symbol, *forms[symbol]]))
        if len(explained & targets.having(symbol)) >= 0.9 * len(targets.having(symbol)):
            chosen = dict.fromkeys(forms[symbol], symbol) | chosen
    return (Rule(word, symbol) for word, symbol in chosen.items())


def _resemble(word: str, symbol: str) -> bool:
    """As `saw` does `see`, and `ate` does `eat`."""
    word, symbol = word.casefold(), symbol.casefold()
    return symbol.isalpha() and (word[0] == symbol[0] or sorted(word) == sorted(symbol))
