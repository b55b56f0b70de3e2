"""SQL as a formalism. A worker process parses it, so that no text can take long."""

import functools
from collections import Counter
from collections.abc import Hashable
from typing import Any

from compgen.errors import unknown
from compgen.forms.formalism import MASK, Formalism
from compgen.forms.renaming import node_key
from compgen.forms.sql import text as sql_text
from compgen.forms.tree import Tree, from_flat
from compgen.forms.worker import parsed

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

    def is_ordered(self, text: str) -> bool | None:
        """Whether the outermost statement has ORDER BY. None if it is malformed."""
        return _read("is_ordered", text, self.dialect)

    def names(self, text: str) -> tuple[set[str], set[str]] | None:
        """Returns its tables and its columns in lower case, or None if it is malformed."""
        return _read("names", text, self.dialect)

    def tokens(self, text: str) -> list[str]:
        return sql_text.tokens(text, self.dialect)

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
        return self.parse(sql_text.with_blank_values(text, self.dialect))


def _read(function: str, *arguments: Any) -> Any:
    return parsed(f"compgen.forms.sql.statements:{function}", *arguments)


@functools.lru_cache(_CACHED)
def _tree(text: str, dialect: str, *, exact: bool) -> Tree | None:
    return from_flat(_read("nodes", text, dialect, exact) or ())


SQL = Sql()
