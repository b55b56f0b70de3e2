"""What is read from sqlglot's tree. Its parser can take any time, so this runs in a worker."""

import functools
import logging
from typing import Any

import sqlglot
from sqlglot import exp

from compgen.forms.sql import text as sql_text
from compgen.forms.sql.trees import to_tree
from compgen.forms.tree import Flat

logging.getLogger("sqlglot").setLevel(logging.ERROR)

_KINDS = (exp.Query, exp.Insert, exp.Update, exp.Delete, exp.Create, exp.Drop, exp.Alter)


@functools.lru_cache(4)  # Scoring asks several things of a row at once, and these trees are large.
def statement(text: str, dialect: str) -> Any:
    """Returns sqlglot's tree, which the caller may not change, or None if it is malformed."""
    text = sql_text.with_closed_operators(text, dialect)
    try:
        # The parser's work doubles with each JOIN that has no ON. This ends it early.
        parsed = sqlglot.parse(text, read=dialect, max_nodes=10_000 + 2 * len(text))
    except MemoryError:
        raise
    except Exception:  # Besides its own errors, it raises Python's on some broken queries.
        return None
    found = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if len(found) != 1 or not isinstance(found[0], _KINDS) or _is_broken(text, dialect):
        return None
    return found[0] if all(select.expressions for select in found[0].find_all(exp.Select)) else None


def _is_broken(text: str, dialect: str) -> bool:
    """sqlglot passes over an empty item of a list, a stray AS and an empty BY. Databases don't."""
    ends = {",", ")", ";", "", "from", "where", "group", "having", "order", "limit"}
    lower = sql_text.tokens(sql_text.without_comments(text, dialect).lower(), dialect)
    return any(
        (a in (",", "as", "by", "on") and b in ends) or (b == "," and a in ("select", "(", "by"))
        for a, b in zip(lower, [*lower[1:], ""], strict=True)
    )


def nodes(text: str, dialect: str, exact: bool) -> Flat | None:
    if (found := statement(text, dialect)) is None:
        return None
    try:
        return to_tree(found, dialect, exact=exact).flat()
    except RecursionError:
        return None


def is_ordered(text: str, dialect: str) -> bool | None:
    if (found := statement(text, dialect)) is None:
        return None
    return bool(found.args.get("order") or found.unnest().args.get("order"))


def names(text: str, dialect: str) -> tuple[set[str], set[str]] | None:
    if (found := statement(text, dialect)) is None:
        return None
    columns = (
        column.name
        for column in found.find_all(exp.Column)
        if column.table or f'"{column.name}"' not in text  # That may be a value.
    )
    return {table.name.lower() for table in found.find_all(exp.Table)}, set(map(str.lower, columns))
