"""Texts as tokens that remember their spacing and their row, so that they can be spliced."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

_NUMBERED = re.compile(r"(\D+)(\d+)")


class Piece(NamedTuple):
    gap: str  # The whitespace before it.
    text: str
    origin: int = 0  # Numbered names of different origins are different names.


def cut(text: str, tokens: Iterable[str]) -> list[Piece]:
    pieces, end = [], 0
    for token in tokens:
        start = text.index(token, end)
        pieces.append(Piece(text[end:start] if end else " ", token))
        end = start + len(token)
    return pieces


def join(pieces: Sequence[Piece]) -> str:
    return "".join(piece.gap + piece.text for piece in pieces).lstrip()


def splice(pieces: Sequence[Piece], place: range, new: Sequence[Piece]) -> list[Piece]:
    first = new[0]._replace(gap=pieces[place.start].gap)
    return [*pieces[: place.start], first, *new[1:], *pieces[place.stop :]]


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
    names, counts = dict[tuple[str, int], str](), collections.Counter[str]()
    for piece in definitions:
        match = _NUMBERED.fullmatch(piece.text)
        if match and match[1] in firsts and piece[1:] not in names:
            names[piece.text, piece.origin] = f"{match[1]}{firsts[match[1]] + counts[match[1]]}"
            counts[match[1]] += 1
    return names


def renamed(pieces: Sequence[Piece], names: Mapping[tuple[str, int], str]) -> list[Piece]:
    return [Piece(p.gap, names.get((p.text, p.origin), p.text)) for p in pieces]
