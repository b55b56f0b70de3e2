"""A grammar as text. The productions are written as in the files of Qiu et al.'s CSL."""

import re

from compgen.errors import UserError, unknown
from compgen.forms.grammars.grammar import MOST_SPACES, ROOT, Grammar, Production, finishing
from compgen.forms.grammars.symbols import (
    CLASSES,
    NONTERMINAL,
    USUAL_SIGNS,
    is_nonterminal,
    scan,
    sql_escape,
)

FORMAT = 2  # It adds SQL's literals. A grammar that has none is written as format 1.

_NUMBER = re.compile(r"\d{1,9}")
_PRODUCTION = re.compile(r"(?:##)?(\w+)\s*=>(.*)", re.DOTALL)
_CLASS = re.compile(f"({'|'.join(CLASSES)})")


def write(grammar: Grammar) -> str:
    escape = sql_escape(grammar.signs)
    signs = " ".join([*grammar.signs.removesuffix(escape), *[escape] * bool(escape)])
    lines = [f"%format {FORMAT if escape else 1}", f"%signs {signs}", f"%spaces {grammar.spaces}"]
    for left, right in grammar.productions:
        lines.append(f"{left.removeprefix(NONTERMINAL)} => {' '.join(right)}")
    return "\n".join(lines) + "\n"


def check_format(value: str, where: str, newest: int) -> None:
    if not _NUMBER.fullmatch(value):
        raise UserError(f"{where}: %format takes a small number.")
    if int(value) > newest:
        raise UserError(f"{where} has format {value}, from a newer compgen. Upgrade to read it.")


def _symbols(body: str, signs: str) -> tuple[str, ...]:
    """A class's name is one symbol, even where < and > are signs."""
    parts = _CLASS.split(body) if "<" in signs or ">" in signs else [body]
    return tuple(s for part in parts for s in ([part] if part in CLASSES else scan(part, signs)))


def read(text: str, name: str, signs: str = USUAL_SIGNS) -> Grammar:
    """`signs` hold for a file that names none."""
    spaces, version = 1, 1
    rights: list[tuple[str, str, str]] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        where = f"{name}, line {number}"
        word, value = [*line.split(maxsplit=1), "", ""][:2]
        if match := _PRODUCTION.fullmatch(line):
            rights.append((where, NONTERMINAL + match[1], match[2]))
        elif word == "%format":
            check_format(value, name, FORMAT)
            version = int(value)
        elif word == "%signs":
            signs = "".join(value.split())
            if wrong := re.search(r"[\w#\\]", signs.removesuffix(sql_escape(signs))):
                raise UserError(f"{where}: {wrong[0]!r} can't be a sign.")
        elif word == "%spaces" and _NUMBER.fullmatch(value) and 0 < int(value) <= MOST_SPACES:
            spaces = int(value)
        elif line and not line.startswith("#"):
            raise UserError(
                f"{where}: expected `NAME => symbols`, %format, %signs, or %spaces with a number "
                f"from 1 to {MOST_SPACES}, and found {line[:60]!r}."
            )

    if version == 1 and (escape := sql_escape(signs)):
        signs = signs.removesuffix(escape) + "'"
    defined = [left for _, left, _ in rights]
    productions = []
    for where, left, body in rights:
        if not (right := _symbols(body, signs)):
            raise UserError(f"{where}: the right side is empty. Write the rule without that part.")
        for symbol in filter(is_nonterminal, right):
            if symbol not in defined:
                hint = "No line defines it."
                raise UserError(f"{where}: {unknown('nonterminal', symbol, set(defined), hint)}")
        productions.append(Production(left, right))
    if ROOT not in defined:
        raise UserError(f"{name} has no line `ROOT => ...`, which is where a grammar starts.")
    finish = {left for left, _ in finishing(productions)}
    for where, left, _ in rights:
        if left not in finish:
            raise UserError(f"{where}: {left} derives no text, as its rules never come to an end.")
    return Grammar(tuple(dict.fromkeys(productions)), signs, spaces)
