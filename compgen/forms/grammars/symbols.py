"""How a grammar cuts text into tokens, and how its rules name them."""

import functools
import re
from collections.abc import Iterable

NONTERMINAL = "##"

STRING, QUOTED, INTEGER, NUMBER, WORD = "<string>", "<quoted>", "<integer>", "<number>", "<word>"
# Terminals that stand for any token of a kind, the most particular first.
CLASSES = {
    STRING: re.compile(r'"(?:[^"\\]|\\.)*+"', re.DOTALL),
    QUOTED: re.compile(r"""'(?!\s)[^'"()\[\]{}]*+(?<!\s)'"""),
    INTEGER: re.compile(r"[0-9]+"),
    NUMBER: re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?"),
    WORD: re.compile(r"\S+"),
}

# A sign is a token by itself, and may touch its neighbours. A quote among the signs means that
# a literal in such quotes is one token.
USUAL_SIGNS = "()[]{},\"'"


@functools.cache
def _token(signs: str) -> re.Pattern[str]:
    apart = re.escape(signs.replace("'", ""))
    choices = [CLASSES[STRING].pattern] * ('"' in signs)
    # Tight quotes only: `what 's` opens no literal.
    choices += [rf"'(?!\s)[^']*+(?<!\s)'(?![^\s{apart}])"] * ("'" in signs)
    return re.compile("|".join([*choices, rf"[^\s{apart}]+", r"\S"]), re.DOTALL)


def scan(text: str, signs: str) -> list[str]:
    return _token(signs).findall(text)


def touches(token: str, signs: str) -> bool:
    """Whether a token needs no space between it and a word."""
    return token[0] in signs and token[0] != "'"


def is_nonterminal(symbol: str) -> bool:
    return symbol.startswith(NONTERMINAL)


def terminal(token: str) -> str:
    """The symbol for this very token. A backslash keeps it from passing for another kind."""
    return "\\" + token if token in CLASSES or token.startswith((NONTERMINAL, "\\")) else token


def terminals(tokens: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(terminal, tokens))


def token_of(symbol: str) -> str:
    """The inverse of `terminal`."""
    return symbol.removeprefix("\\")


@functools.lru_cache(maxsize=1 << 16)
def readings(token: str, signs: str) -> tuple[str, ...]:
    """The terminals that match a token: itself, then its classes."""
    if len(token) == 1 and touches(token, signs):
        return (terminal(token),)
    names = [STRING] if touches(token, signs) else [name for name in CLASSES if name != STRING]
    return (terminal(token), *(name for name in names if CLASSES[name].fullmatch(token)))
