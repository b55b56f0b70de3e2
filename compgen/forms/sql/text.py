"""SQL as text: where its literals and comments are. Each pattern takes linear time."""

import functools
import re
from collections.abc import Callable

_NUMBER = r"(?<![\w.])(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?(?!\w)"
_COMMENT = r"--[^\n]*+|/\*.*?(?:\*/|\Z)"
_NAME = r"`[^`]*+`|\[[^\[\]]*+\]"


@functools.cache
def has_backslash_escapes(dialect: str) -> bool:
    if dialect == "sqlite":
        return False
    import sqlglot

    return "\\" in sqlglot.Dialect.get_or_raise(dialect).tokenizer_class.STRING_ESCAPES


def _quoted(dialect: str) -> str:
    """A literal that is never closed runs to the end."""
    inner = r"[^{0}\\]|\\.?" if has_backslash_escapes(dialect) else "[^{0}]"
    return "|".join(rf"{q}(?:{inner.format(q)}|{q}{q})*+(?:{q}|\Z)" for q in "'\"")


@functools.cache
def _token(dialect: str) -> re.Pattern[str]:
    return re.compile(rf"{_quoted(dialect)}|`[^`]*+`|{_NUMBER}|\w+|[<>!]=|<>|\|\||::|\S", re.DOTALL)


def tokens(text: str, dialect: str) -> list[str]:
    return _token(dialect).findall(text)


@functools.cache
def _in_code(pattern: str, dialect: str) -> re.Pattern[str]:
    skipped = f"{_quoted(dialect)}|{_NAME}|{_COMMENT}"
    return re.compile(f"(?P<found>{pattern})|{skipped}", re.DOTALL | re.IGNORECASE)


def replaced(pattern: str, by: Callable[[str], str], text: str, dialect: str) -> str:
    """Replaces the matches that don't start inside a literal, a quoted name or a comment."""
    return _in_code(pattern, dialect).sub(lambda m: by(m[0]) if m["found"] else m[0], text)


def with_closed_operators(text: str, dialect: str) -> str:
    """Tokenized data has `> =` for `>=`, and a grammar can't keep a model from writing it."""
    spaced = r"[<>!]\s++=|<\s++>|\|\s++\|"
    return replaced(spaced, lambda found: "".join(found.split()), text, dialect)


def without_comments(text: str, dialect: str) -> str:
    return replaced(_COMMENT, lambda _: " ", text, dialect)


def first_statement(text: str, dialect: str) -> str:
    ends = (match.start() for match in _in_code(";", dialect).finditer(text) if match["found"])
    return text[: next(ends, None)]


def with_blank_values(text: str, dialect: str) -> str:
    """Blanks a value where the sign before it leaves no doubt that it is one."""

    def blank(value: str) -> str:
        return "1" if value[0] not in "'\"" else "''"

    # Double quotes make a name in most dialects.
    double = r"""|"[^"]*+"(?![.'"])""" * (dialect == "sqlite")
    value = rf"""(?<=[=<>] )(?:'[^'\\]*+'(?![.'"]){double}|{_NUMBER})"""
    return replaced(value, blank, text, dialect)
