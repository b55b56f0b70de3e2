"""The words of natural text in any script, and the one Unicode form in which texts are compared."""

import functools
import re
import unicodedata
from typing import Any

# Scripts that are written with no spaces between words. Each of their characters counts as one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
_ASCII_WORD = re.compile(r"\w+")


def composed(text: str) -> str:
    """Returns the text in NFC, where an accented letter is one character."""
    return unicodedata.normalize("NFC", text)


@functools.cache
def _pattern(text: str) -> Any:
    import regex  # The standard module knows no scripts, and cuts a word at each vowel sign.

    return regex.compile(text, regex.V1)


def words(text: str) -> list[str]:
    """Returns its words in lower case, without punctuation."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _pattern(rf"[\w&&{_UNSPACED}]\p{{M}}*|[\w--{_UNSPACED}]+").findall(
        composed(text).lower()
    )


def pieces(text: str) -> list[tuple[int, int]]:
    """Returns where each word and each other mark starts and ends."""
    pattern = rf"{_UNSPACED}\p{{M}}*|[\w--{_UNSPACED}]+|\S"
    return [match.span() for match in _pattern(pattern).finditer(text)]


def spans(text: str, longest: int) -> list[str]:
    """Returns each stretch of up to `longest` pieces, as it is written."""
    found = pieces(text)
    return [
        text[start:end]
        for first, (start, _) in enumerate(found)
        for _, end in found[first : first + longest]
    ]


def is_unspaced(word: str) -> bool:
    return not word.isascii() and _pattern(_UNSPACED).match(word) is not None


def is_latin(word: str) -> bool:
    return word.isascii() or _pattern(r"\p{Latin}").search(word) is not None


def length(text: str) -> int:
    """Counts what lies between spaces, and each character of a script that has none."""
    if text.isascii():
        return len(text.split())
    return len(_pattern(rf"{_UNSPACED}\p{{M}}*|[\S--{_UNSPACED}]+").findall(text))
