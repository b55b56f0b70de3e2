"""The types that an expression may have, from those that the database declares for its columns."""

import enum
import functools
import sqlite3
from collections import defaultdict
from typing import Any

from sqlglot import exp


class Kind(enum.Flag):
    UNKNOWN = 0
    INTEGER = enum.auto()
    BIGINT = enum.auto()
    DECIMAL = enum.auto()
    FLOAT = enum.auto()
    BOOLEAN = enum.auto()
    TEXT = enum.auto()
    DATE = enum.auto()
    TIMESTAMP = enum.auto()
    AMBIGUOUS = enum.auto()  # A name of several columns, of which only some hold whole numbers.
    WHOLE = INTEGER | BIGINT
    FRACTION = DECIMAL | FLOAT
    NUMBER = WHOLE | FRACTION | BOOLEAN | AMBIGUOUS
    MOMENT = DATE | TIMESTAMP


# A word of a type's name -> its kind. The first that is found decides.
_DECLARED = {
    "BIGINT": Kind.BIGINT, "INTERVAL": Kind.UNKNOWN, "INT": Kind.INTEGER, "BOOL": Kind.BOOLEAN,
    "CHAR": Kind.TEXT, "TEXT": Kind.TEXT, "CLOB": Kind.TEXT, "REAL": Kind.FLOAT,
    "FLOA": Kind.FLOAT, "DOUB": Kind.FLOAT, "DEC": Kind.DECIMAL, "NUM": Kind.DECIMAL,
    "MONEY": Kind.DECIMAL, "DATETIME": Kind.TIMESTAMP, "TIMESTAMP": Kind.TIMESTAMP,
    "DATE": Kind.DATE,
}  # fmt: skip
_RESULTS: dict[Any, Kind] = {
    (exp.Predicate, exp.Connector, exp.Not, exp.Boolean, exp.Escape): Kind.BOOLEAN,
    (exp.Count, exp.RowNumber, exp.Rank, exp.DenseRank): Kind.BIGINT,
    (exp.Length, exp.Ntile, exp.DateDiff, exp.Year, exp.Quarter, exp.Month, exp.Day): Kind.INTEGER,
    (exp.Hour, exp.Minute): Kind.INTEGER,
    (exp.Upper, exp.Lower, exp.Substring, exp.Trim, exp.Replace, exp.Left): Kind.TEXT,
    (exp.Concat, exp.DPipe, exp.TimeToStr, exp.National): Kind.TEXT,
    (exp.Date, exp.TsOrDsToDate, exp.CurrentDate): Kind.DATE,
    (exp.TsOrDsToTimestamp, exp.CurrentTimestamp, exp.DateAdd, exp.DateSub): Kind.TIMESTAMP,
}
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Sum, exp.Avg, exp.Abs)


def declared(name: str) -> Kind:
    return next((kind for word, kind in _DECLARED.items() if word in name.upper()), Kind.UNKNOWN)


class Kinds:
    """A name is not traced through scopes. It has the kinds of all that it could stand for."""

    def __init__(self, statement: Any, connection: sqlite3.Connection, dialect: str) -> None:
        self._is_postgres = dialect == "postgres"
        self._connection = connection
        self._tables = defaultdict[str, list[str]](list)  # By the name of a column.
        self._known: dict[int, Kind] = {}
        # A name -> its kind in each table that has it, with what the query calls that table.
        self.columns = defaultdict[str, list[tuple[str, Kind]]](list)
        self.aliases = defaultdict[str, list[Any]](list)
        for table in statement.find_all(exp.Table):
            listed = "SELECT name, type FROM pragma_table_info(?)"
            for name, kind in connection.execute(listed, [table.name]):
                self.columns[name.lower()].append((table.alias_or_name.lower(), declared(kind)))
                self._tables[name.lower()].append(table.name)
        for alias in statement.find_all(exp.Alias):
            self.aliases[alias.alias.lower()].append(alias.this)
        for source in statement.find_all(exp.CTE, exp.Subquery, exp.SetOperation):
            is_named = not isinstance(source, exp.SetOperation)
            names = source.alias_column_names if is_named else source.named_selects
            for select in (source.this, source.expression):
                for name, output in zip(names, getattr(select, "selects", ()), strict=False):
                    self.aliases[name.lower()].append(output)

    def __call__(self, node: Any) -> Kind:
        if id(node) not in self._known:
            self._known[id(node)] = Kind.UNKNOWN  # An alias may be defined by its own name.
            self._known[id(node)] = self._kind(node)
        return self._known[id(node)]

    def of_all(self, *nodes: Any) -> Kind:
        found = Kind.UNKNOWN
        for node in filter(None, nodes):
            found |= self(node)
        return found

    def are_alike(self, *nodes: Any) -> bool:
        """Whether SQLite can compare their values as they are. Other databases would convert."""
        groups = (Kind.NUMBER, Kind.TEXT, Kind.DATE, Kind.TIMESTAMP)
        return any(self.of_all(*nodes) in group for group in groups)

    def is_number(self, name: str) -> bool:
        """Whether each table's column of this name holds numbers."""
        kinds = [kind for _, kind in self.columns.get(name.lower(), ())]
        return bool(kinds) and all(kind and kind in Kind.NUMBER for kind in kinds)

    def is_plain(self, node: Any) -> bool:
        """Whether it is a stored column with only ASCII, and no spaces at the ends of values."""
        name = node.name.lower()
        if not isinstance(node, exp.Column) or name in self.aliases or name not in self._tables:
            return False
        return all(_is_plain(self._connection, table, name) for table in self._tables[name])

    def _kind(self, node: Any) -> Kind:
        if isinstance(node, exp.Column):
            return self._of_column(node)
        if isinstance(node, exp.Literal):
            return Kind.TEXT if node.is_string else self._of_number(node.name)
        if isinstance(node, exp.Cast):
            return declared(node.to.this.name)
        if isinstance(node, exp.Extract):
            return Kind.DECIMAL if self._is_postgres else Kind.INTEGER
        for types, kind in _RESULTS.items():
            if isinstance(node, types):
                return kind
        if isinstance(node, (*_ARITHMETIC, exp.Round, exp.Floor, exp.Ceil)):
            return self._of_arithmetic(node)
        if isinstance(node, exp.Select):
            return self.of_all(*node.expressions)
        if isinstance(node, exp.Case):
            return self.of_all(*node.args["ifs"], node.args.get("default"))
        if isinstance(node, exp.If):
            return self.of_all(node.args.get("true"), node.args.get("false"))
        others = [node.expression] * isinstance(node, exp.SetOperation)
        return self.of_all(
            *[node.this] * isinstance(node.this, exp.Expr), *node.expressions, *others
        )

    def _of_number(self, spelling: str) -> Kind:
        if spelling.isdecimal():
            return Kind.INTEGER
        return Kind.FLOAT if "e" in spelling.lower() and not self._is_postgres else Kind.DECIMAL

    def _of_arithmetic(self, node: Any) -> Kind:
        if any(isinstance(each, exp.Interval) for each in (node.this, node.expression)):
            return Kind.TIMESTAMP
        found = self.of_all(node.this, node.expression)
        if found & Kind.TEXT and not self._is_postgres:
            found |= Kind.FLOAT
        if self._is_postgres and not found & Kind.FRACTION:
            if isinstance(node, exp.Round | exp.Floor | exp.Ceil):
                return Kind.DECIMAL if node.args.get("decimals") else Kind.FLOAT
            if isinstance(node, exp.Avg) or (isinstance(node, exp.Sum) and found & Kind.BIGINT):
                return Kind.DECIMAL
        return found & Kind.NUMBER or Kind.INTEGER

    def _of_column(self, node: Any) -> Kind:
        name, table = node.name.lower(), node.table.lower()
        kinds = [kind for owner, kind in self.columns.get(name, ()) if owner == table] or [
            *(kind for _, kind in self.columns.get(name, ())),
            *(self(each) for each in self.aliases.get(name, ()) if not _holds(each, node)),
        ]
        found = Kind.UNKNOWN
        for kind in kinds:
            found |= kind
        if found & Kind.FRACTION and any(kind and kind in Kind.WHOLE for kind in kinds):
            found |= Kind.AMBIGUOUS
        return found


def quoted(name: str) -> str:
    """In double quotes, SQLite would take an unknown name for a string."""
    return f"`{name.replace('`', '``')}`"


@functools.lru_cache(1024)
def _is_plain(connection: sqlite3.Connection, table: str, column: str) -> bool:
    test = f"{quoted(column)} GLOB '*[^ -~]*' OR {quoted(column)} GLOB '* '"
    return not connection.execute(f"SELECT 1 FROM {quoted(table)} WHERE {test} LIMIT 1").fetchall()


def _holds(outer: Any, node: Any) -> bool:
    return any(each is node for each in outer.walk())
