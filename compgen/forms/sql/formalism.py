"""SQL as a formalism. sqlglot is imported only when a query is parsed."""

import functools
import logging
import re
from collections import Counter
from collections.abc import Hashable
from typing import Any

from compgen.errors import unknown
from compgen.forms.formalism import MASK, Formalism
from compgen.forms.renaming import node_key
from compgen.forms.tree import Tree

_STRING = r"'(?:[^']|'')*+'"
_NUMBER = r"(?<![\w.])(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?(?!\w)"
_TOKEN = re.compile(rf"""{_STRING}|"(?:[^"]|"")*+"|`[^`]*+`|{_NUMBER}|\w+|[<>!]=|<>|\|\||::|\S""")
# A value, where the words before it leave no doubt that it is one.
_VALUE = re.compile(
    rf"""(?<=[=<>] )(?:({_STRING}|"[^"]*+")(?![.'"])|{_NUMBER})|{_STRING}|"[^"]*+\""""
)
_CACHED = 1 << 14


class Sql(Formalism):
    """One statement. Its tree is an outline, in which a column is named by its table."""

    name = "sql"
    finds_copies = False  # Its values are quoted, and a column is a symbol whatever its name.

    def __init__(self, dialect: str = "sqlite") -> None:
        self.dialect = dialect

    @classmethod
    @functools.cache
    def in_dialect(cls, dialect: str) -> "Sql":
        import sqlglot

        known = [each.value for each in sqlglot.Dialects if each.value]
        if dialect not in known:
            raise unknown("SQL dialect", dialect, known, f"sqlglot has {', '.join(known)}.")
        return cls(dialect)

    def statement(self, text: str) -> Any:
        """Returns sqlglot's tree, which the caller may not change, or None if it is malformed."""
        return _statement(text, self.dialect)

    def tokens(self, text: str) -> list[str]:
        return _TOKEN.findall(text)

    def parse(self, text: str) -> Tree | None:
        return _tree(text, self.dialect, exact=False)

    def parses(self, text: str) -> bool:
        return self._outline(text) is not None

    def atoms(self, text: str) -> frozenset[str]:
        tree = self._outline(text)
        return frozenset(self._symbol(node.label) for node in (tree.walk() if tree else ()))

    def symbols(self, text: str) -> set[str]:
        """An alias is none, and neither is another case of a name."""
        return set(self.atoms(text)) - {MASK}

    def compounds(self, text: str) -> Counter[str]:
        """Each node with each of its children, wherever that stands: `MAX( city.population )`."""
        tree = self._outline(text)
        return Counter(
            f"{node.label}( {self._symbol(child.label)} )"
            for node in (tree.walk() if tree else ())
            for child in node.children
        )

    def template(self, text: str) -> str:
        """The outline with its values masked and its conditions sorted."""
        if (tree := self._outline(text)) is None:
            return super().template(text)

        def spell(node: Tree, parts: list[str]) -> str:
            parts = sorted(parts) if node.label in ("AND", "OR") else parts
            return f"{node.label} ( {' , '.join(parts)} )" if parts else self._symbol(node.label)

        return tree.fold(spell)

    def semantic_key(self, text: str) -> Hashable | None:
        """The same whatever the case, the aliases, and the order of conditions and of sides."""

        def key(node: Tree, keys: list[str]) -> str:
            is_free = node.label in ("AND", "OR", "=", "<>")
            return node_key(node.label, sorted(keys) if is_free else keys)

        tree = _tree(text, self.dialect, exact=True)
        return tree and tree.fold(key)

    def _outline(self, text: str) -> Tree | None:
        """Queries that differ only in their values are parsed once."""
        return self.parse(_VALUE.sub(_masked, text))


def _masked(match: re.Match[str]) -> str:
    return "''" if match[1] else match[0] if match[0][0] in "'\"" else "1"


@functools.lru_cache(16)  # Scoring asks several things of a row at once, and these trees are large.
def _statement(text: str, dialect: str) -> Any:
    import sqlglot
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        found = [each for each in sqlglot.parse(text, read=dialect) if each]
    except Exception:  # Besides its own errors, it raises Python's on some broken queries.
        return None
    found = [each for each in found if not isinstance(each, exp.Semicolon)]
    kinds = (exp.Query, exp.Insert, exp.Update, exp.Delete, exp.Create, exp.Drop, exp.Alter)
    if len(found) != 1 or not isinstance(found[0], kinds) or _is_broken(_TOKEN.findall(text)):
        return None
    return found[0] if all(select.expressions for select in found[0].find_all(exp.Select)) else None


def _is_broken(tokens: list[str]) -> bool:
    """sqlglot passes over an empty item of a list, a stray AS and an empty BY. Databases don't."""
    ends = {",", ")", ";", "", "from", "where", "group", "having", "order", "limit"}
    lower = [token.lower() for token in tokens]
    return any(
        (a in (",", "as", "by", "on") and b in ends) or (b == "," and a in ("select", "(", "by"))
        for a, b in zip(lower, [*lower[1:], ""], strict=True)
    )


@functools.lru_cache(_CACHED)
def _tree(text: str, dialect: str, *, exact: bool) -> Tree | None:
    from compgen.forms.sql.trees import to_tree

    statement = _statement(text, dialect)
    try:
        return statement and to_tree(statement, dialect, exact=exact)
    except RecursionError:
        return None


SQL = Sql()
