"""Prepares a query of another dialect for SQLite, in the worker."""

import re
from typing import Any

import sqlglot
from sqlglot import exp

from compgen.execution import queries
from compgen.execution.dialects.kinds import Kinds
from compgen.execution.dialects.translation import Translator
from compgen.execution.judge import Failed, Untranslatable
from compgen.forms.sql.statements import statement

# The errors that the query's own database would give too.
_MISTAKES = ("no such table", "no such column", "ambiguous column", "misuse of", "SELECTs to the")
_BUILT_IN_COLUMN = re.compile(r"rownum|ctid|sys(date|timestamp)|localtime\w*|(current|utc)_\w+")


def translated(query: queries.Query) -> queries.Query:
    if not isinstance(found := statement(query.text, query.dialect), exp.Query):
        raise Failed(f"it does not parse as a query in the dialect {query.dialect}")
    connection = queries.connect(query.path, query.dialect)
    connection.text_factory = str
    kinds = Kinds(found, connection, query.dialect)
    try:
        written = Translator(kinds, query.dialect).visit(
            found.unnest() if _is_bare(found) else found
        )
        text = written.sql("sqlite", unsupported_level=sqlglot.ErrorLevel.RAISE)
        connection.execute(f"EXPLAIN {text}").close()
    except MemoryError:
        raise
    except (RecursionError, UnicodeError):
        raise Failed("it nests too deeply, or is no valid text") from None
    except Exception as error:  # sqlglot makes trees of any shape from a broken query.
        # Some databases let one output use the alias of another.
        name = str(error).removeprefix("no such column: ").lower()
        may_exist = name in kinds.aliases or _BUILT_IN_COLUMN.fullmatch(name)
        is_mistake = str(error).startswith(_MISTAKES) and not may_exist
        raise (Failed if is_mistake else Untranslatable)(str(error)[:200]) from None
    return query._replace(text=text)


def _is_bare(node: Any) -> bool:
    return isinstance(node, exp.Subquery) and node.is_wrapper
