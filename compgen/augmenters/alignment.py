"""Which word of an input calls for which token of its target."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

Row = tuple[Sequence[str], Sequence[str]]  # An input's words, and its target's tokens.

_ITERATIONS = 8
# Of p(word | token) p(token | word). Below it, two things merely occur together.
_LEAST_STRENGTH = 0.02


def translation_table(rows: Sequence[Row]) -> dict[tuple[str, str], float]:
    """Returns p(second | first) by IBM Model 1, in which "" stands for no first at all."""
    numbers: dict[tuple[str, str], int] = {}
    cells, groups = list[int](), list[int]()
    for firsts, seconds in rows:
        for second in seconds:
            cells += (numbers.setdefault((first, second), len(numbers)) for first in ("", *firsts))
            groups += [groups[-1] + 1 if groups else 0] * (len(firsts) + 1)
    given = np.unique([first for first, _ in numbers], return_inverse=True)[1]
    cell, group, table = np.array(cells), np.array(groups), np.ones(len(numbers))
    for _ in range(_ITERATIONS):
        weights = table[cell]
        counts = np.bincount(cell, weights / np.bincount(group, weights)[group])
        table = counts / np.bincount(given, counts)[given]
    return dict(zip(numbers, table.tolist(), strict=True))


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
        (-(2.0 if word == token else strength.get((word, token), 0.0)), w, t)
        for w, word in enumerate(words)
        for t, token in enumerate(tokens)
    )
    for weakness, w, t in pairs:
        if -weakness < _LEAST_STRENGTH:
            break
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
