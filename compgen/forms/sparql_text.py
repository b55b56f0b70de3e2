"""Hands a SPARQL query to rdflib's parser, which is imported only when there is one to parse."""

import functools
import itertools
import logging
import re
from typing import Any

IRI = r"""<[^\s<>"{}|^`\\]*+>"""
# One that is never closed takes the rest of its line, so that no text is searched twice.
STRING = "|".join(
    [rf"{q}{{3}}(?:[^{q}\\]|\\.|{q}(?!{q}{q}))*+(?:{q}{{3}})?" for q in "\"'"]
    + [rf"{q}(?:[^{q}\\\n]|\\.)*+{q}?" for q in "\"'"]
)
_PIECE = re.compile(
    rf"""(?P<iri>{IRI})|{STRING}|(?P<comment>\#[^\n]*+)|\\.|_:\w+|(?P<negative>-\d*+\.\d++(?![eE]))
    |(?P<prefix>(?:[^\W\d][\w-]{{0,99}}+)?:)(?P<local>\w[\w-]*+(?:\.[\w-]++)*+)?|[?$@]?\w+|\S""",
    re.VERBOSE | re.DOTALL,
)
_PLACEHOLDER = re.compile(r"M\d+")
_CONNECTIVES = {"OR": "||", "AND": "&&"}

# The parser's time is linear in the query's length, but it reads all of it again for each SERVICE.
_LONGEST, _MOST_PIECES, _MOST_SERVICES = 100_000, 2_000, 4


def parse(text: str) -> tuple[Any, list[str]] | None:
    """Returns rdflib's tree, which the caller may not change, and the names that it numbers.

    In that tree each IRI is `<N>` and each local name starts with `N_`, where N is a place in the
    list. So queries that differ only in their names are parsed once.
    """
    matches = list(itertools.islice(_PIECE.finditer(text[:_LONGEST]), _MOST_PIECES + 1))
    if len(text) > _LONGEST or len(matches) > _MOST_PIECES or not _has_few_services(matches):
        return None
    pieces: list[str] = []
    names: list[str] = []
    end = 0
    for match in matches:
        piece, is_apart, end = match[0], match.start() > end, match.end()
        if match["iri"] or _PLACEHOLDER.fullmatch(piece):
            names.append(piece[1:-1] if match["iri"] else piece)
            piece = f"<{len(names) - 1}>"
        elif match["local"]:
            names.append(match["local"])
            piece = f"{match['prefix']}{len(names) - 1}_"
        elif match["negative"]:
            piece += "e0"  # rdflib fails on a negative decimal, and reads a negative double.
        elif is_apart:
            piece = _CONNECTIVES.get(piece.upper(), piece)
        if not match["comment"]:
            # rdflib would take the ? of `<p>?x` for a part of the path.
            pieces.append(f" {piece}" if is_apart or piece[0] == "?" != piece else piece)
    parsed = _parse("".join(_with_aliases(pieces)))
    return None if parsed is None else (parsed, names)


def _has_few_services(matches: list[re.Match[str]]) -> bool:
    """And none inside another, on which the parser calls itself without end."""
    count, depth = 0, 0  # The depth of braces inside a SERVICE.
    is_open = False
    for word in (match[0].upper() for match in matches):
        if word == "SERVICE":
            if is_open:
                return False
            count, is_open = count + 1, True
        elif is_open and word in ("{", "}"):
            depth += 1 if word == "{" else -1
            is_open = depth > 0
    return count <= _MOST_SERVICES


def _with_aliases(pieces: list[str]) -> list[str]:
    """Virtuoso, and so LC-QuAD, writes `SELECT COUNT(?x)` for `SELECT (COUNT(?x) AS ?n)`."""
    words = [piece.strip().upper() for piece in pieces] + ["", ""]
    is_selecting, depth, start = False, 0, None
    for place, word in enumerate(words[:-2]):
        if word in ("SELECT", "WHERE", "FROM", "{"):
            is_selecting, depth, start = word == "SELECT", 0, None
        elif is_selecting and word == "(":
            name = words[place - 1]
            if not depth and name.isidentifier() and name not in ("SELECT", "DISTINCT", "REDUCED"):
                start = place - 1
            depth += 1
        elif is_selecting and word == ")" and not (depth := depth - 1) and start is not None:
            pieces[start], start = f" ({pieces[start]}", None
            if words[place + 1] == "AS" and words[place + 2]:
                pieces[place + 2] += ")"
            else:
                pieces[place] += f" AS ?unnamed_column_{place})"
    return pieces


@functools.lru_cache(1 << 10)
def _parse(text: str) -> Any:
    from rdflib.plugins.sparql.parser import parseQuery

    logging.getLogger("rdflib").setLevel(logging.ERROR)
    try:
        return parseQuery(text)
    except Exception:  # Besides its own errors, it raises Python's on deep or broken queries.
        return None
