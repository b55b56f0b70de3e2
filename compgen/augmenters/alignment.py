"""Which word of an input calls for which token of its target."""

import collections
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

Row = tuple[Sequence[str], Sequence[str]]  # An input's words, and its target's tokens.

_ITERATIONS = 8
# Of p(word | token) p(token | word). Below it, two things merely occur together.
_LEAST_STRENGTH = 0.02


def translation_table(rows: Sequence[Row]) -> dict[tuple[str, str], float]:
    """Returns p(second | first) by IBM Model 1, in which "" stands for no first at all."""
    numbers = collections.defaultdict[tuple[str, str], int](itertools.count().__next__)
    cells, sizes = list[int](), list[int]()
    for firsts, seconds in rows:
        cells += map(numbers.__getitem__, itertools.product(seconds, ("", *firsts)))
        sizes += [len(firsts) + 1] * len(seconds)
    names = collections.defaultdict[str, int](itertools.count().__next__)
    given = np.array([names[first] for _, first in numbers])
    cell, table = np.array(cells), np.ones(len(numbers))
    group = np.repeat(np.arange(len(sizes)), sizes)
    for _ in range(_ITERATIONS):
        weights = table[cell]
        counts = np.bincount(cell, weights / np.bincount(group, weights)[group])
        table = counts / np.bincount(given, counts)[given]
    return {(a, b): p for (b, a), p in zip(numbers, table.tolist(), strict=True)}


def align(rows: Sequence[Row]) -> list[dict[int, int]]:
    """Returns, for each row, the place of a token by the place of the word that is linked to it.

    The strongest pair is linked first, and each token only once (Melamed's competitive linking).
    A copied word is the strongest of all. Punctuation gets no link, and nor does a token that
    nearly every target has, unless it is copied.
    """
    folded = [
        ([word.casefold() for word in words], [token.casefold() for token in tokens])
        for words, tokens in rows
    ]
    content = [
        ([*dict.fromkeys(words)], [*dict.fromkeys(filter(_is_content, tokens))])
        for words, tokens in folded
    ]
    forward, backward = translation_table(content), translation_table([r[::-1] for r in content])
    having = collections.Counter(token for _, tokens in content for token in tokens)
    strength = {
        (word, token): p * backward[token, word]
        for (word, token), p in forward.items()
        if word and having[token] < 0.9 * len(rows)
    }
    return [_link(words, tokens, strength) for words, tokens in folded]


def _is_content(token: str) -> bool:
    return any(map(str.isalnum, token))


def _link(
    words: Sequence[str], tokens: Sequence[str], strength: Mapping[tuple[str, str], float]
) -> dict[int, int]:
    links = _quoted(words, tokens)
    taken = set(links.values())
    pairs = sorted(
        (-own, w, t)
        for w, word in enumerate(words)
        for t, token in enumerate(tokens)
        if (own := 2.0 if word == token else strength.get((word, token), 0.0)) >= _LEAST_STRENGTH
    )
    for _, w, t in pairs:
        if w not in links and t not in taken:
            links[w] = t
            taken.add(t)
    return links


def _quoted(words: Sequence[str], tokens: Sequence[str]) -> dict[int, int]:
    """Links all the words of a quoted copy. One that the target repeats is linked once."""
    links: dict[int, int] = {}
    for t, token in enumerate(tokens):
        inside = token[1:-1].split() if token[0] in "'\"" else []
        for start in range(len(words)) if inside else ():
            places = range(start, start + len(inside))
            if list(words[start : places.stop]) == inside and links.keys().isdisjoint(places):
                links |= dict.fromkeys(places, t)
                break
    return links
