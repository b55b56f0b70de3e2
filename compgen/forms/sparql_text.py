"""A SPARQL query's text, as rdflib's parser needs it, and the labels that its tree will have."""

import re

GROUP = "{}"
UNORDERED = frozenset({GROUP, "UNION", "&&", "||", "=", "!=", "|"})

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


def is_variable(label: str) -> bool:
    return label.startswith(("?", "_:"))


def numbered(text: str) -> tuple[str, list[str]]:
    """Returns the query with its names numbered, and those names.

    Each IRI becomes `<N>` and each local name `N_`, where N is a place in the list. So queries
    that differ only in their names are parsed once.
    """
    pieces: list[str] = []
    names: list[str] = []
    end = 0
    for match in _PIECE.finditer(text):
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
    return "".join(_with_aliases(pieces)), names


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
