"""Texts as tokens that remember their spacing and their row, so that they can be spliced."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence

_NUMBERED = re.compile(r"(\D+)(\d+)")

# The whitespace before a token, its text, and its origin. Numbered names of different origins are
# different names. It is a plain tuple, since swapping makes millions.
Piece = tuple[str, str, int]


def cut(text: str, tokens: Iterable[str]) -> list[Piece]:
    pieces, end = [], 0
    for token in tokens:
        start = text.index(token, end)
        pieces.append((text[end:start] if end else " ", token, 0))
        end = start + len(token)
    return pieces


def join(pieces: Sequence[Piece]) -> str:
    return "".join([gap + text for gap, text, _ in pieces]).lstrip()


def splice(pieces: list[Piece], place: range, new: Sequence[Piece]) -> None:
    gap = pieces[place.start][0]
    pieces[place.start : place.stop] = new
    pieces[place.start] = (gap, *new[0][1:])


def first_numbers(names: Iterable[str]) -> dict[str, int]:
    """Returns, by stem, the number that names such as `m0` and `T1` count from."""
    firsts: dict[str, int] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        firsts[match[1]] = min(int(match[2]), firsts.get(match[1], int(match[2])))
    return firsts


def numbering(
    definitions: Iterable[Piece], firsts: Mapping[str, int]
) -> dict[tuple[str, int], str]:
    """Returns a new name for each name and origin, counting in the order of their definitions."""
    names, counts = dict[tuple[str, int], str](), collections.defaultdict[str, int](int)
    for _, text, origin in definitions:
        match = _NUMBERED.fullmatch(text)
        if match and match[1] in firsts and (text, origin) not in names:
            names[text, origin] = f"{match[1]}{firsts[match[1]] + counts[match[1]]}"
            counts[match[1]] += 1
    return names


def renamed(pieces: list[Piece], names: Mapping[tuple[str, int], str]) -> list[Piece]:
    if all(new == old for (old, _), new in names.items()):
        return pieces
    return [(gap, names.get((text, origin), text), origin) for gap, text, origin in pieces]
