"""Runs SQL on SQLite files. A prediction is untrusted: it may only read, and not for long."""

import contextlib
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from compgen.data.examples import Example
from compgen.errors import UserError, unknown
from compgen.execution.judge import Failed, Judge, Verdict, rounded
from compgen.forms.sql.formalism import Sql

GOLD_SECONDS = 30.0
# A prediction gets this long, or ten times what its gold query took.
LEAST_SECONDS = 2.0
MOST_ROWS = 1_000_000
_MOST_BYTES = 1_000_000  # Of a value. SQLite can't be interrupted inside a function.
_READING = (
    sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE,
)  # fmt: skip


def database_of(pattern: str, example: Example) -> Path:
    """Returns a row's file. In `pattern`, {NAME} stands for the row's value in that column."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in example.extra:
            hint = f"Row {example.id} needs it to find its database."
            raise unknown("column", match[1], example.extra, hint)
        if re.search(r"[/\\]|^\.\.$", text := example.extra[match[1]]):
            raise UserError(f"Row {example.id}: {match[1]} is {text!r:.60}, and can't be a path.")
        return text

    if not (path := Path(re.sub(r"\{([^{}/]+)\}", value, pattern))).is_file():
        raise UserError(f"There is no database {path}. The task's `database` names it.")
    return path


@contextlib.contextmanager
def judge(locate: Callable[[Example], Path], formalism: Sql) -> Iterator[Judge]:
    with contextlib.closing(_Judge(locate, formalism)) as opened:
        yield opened


class _Judge:
    """It holds one database open, since rows of one database usually stand together."""

    def __init__(self, locate: Callable[[Example], Path], formalism: Sql) -> None:
        self._locate, self._formalism = locate, formalism
        self._open: tuple[Path, sqlite3.Connection] | None = None

    def __call__(self, example: Example, prediction: str) -> Verdict:
        connection, started = self._connect(self._locate(example)), time.monotonic()
        try:
            gold = list(self._rows(connection, example.target, GOLD_SECONDS))
        except Failed as error:
            return Verdict(gold_error=str(error))
        seconds = max(LEAST_SECONDS, 10 * (time.monotonic() - started))
        if prediction == example.target:
            return Verdict(True, _is_empty(gold))
        try:
            with contextlib.closing(self._rows(connection, prediction, seconds)) as rows:
                return Verdict(
                    _same(rows, gold, lambda: self._is_ordered(example)), _is_empty(gold)
                )
        except Failed as error:
            return Verdict(False, _is_empty(gold), error=str(error))

    def close(self) -> None:
        if self._open:
            self._open[1].close()
        self._open = None

    def _is_ordered(self, example: Example) -> bool:
        """Only the outermost ORDER BY decides the order of a result."""
        if (statement := self._formalism.statement(example.target)) is None:
            return re.search(r"(?i)\border\s+by\b", example.target) is not None
        return bool(statement.args.get("order") or statement.unnest().args.get("order"))

    def _connect(self, path: Path) -> sqlite3.Connection:
        if self._open and self._open[0] == path:
            return self._open[1]
        self.close()
        try:
            connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
            self._open = path, connection
            connection.execute("SELECT count(*) FROM sqlite_master")
        except sqlite3.Error as error:
            raise UserError(f"Cannot read {path} as a SQLite database: {error}.") from None
        connection.text_factory = bytes  # Some databases hold text that is not UTF-8.
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MOST_BYTES)
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
        )
        return connection

    def _rows(self, connection: sqlite3.Connection, text: str, seconds: float) -> Any:
        formalism, deadline = self._formalism, time.monotonic() + seconds
        if formalism.dialect != "sqlite" and (statement := formalism.statement(text)):
            text = statement.sql("sqlite")
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        try:
            with contextlib.closing(connection.execute(text)) as cursor:
                if cursor.description is None:
                    raise Failed("it is no query")
                for number, row in enumerate(cursor):
                    if number == MOST_ROWS:
                        raise Failed(f"it gives over {MOST_ROWS:,} rows")
                    yield tuple(map(rounded, row))
        except (sqlite3.Error, ValueError, MemoryError) as error:
            if str(error) != "interrupted":
                raise Failed(str(error)[:200]) from None
            if time.monotonic() <= deadline:  # SQLite swallows a Ctrl-C that comes in the handler.
                raise KeyboardInterrupt from None
            raise Failed("it ran out of time") from None


def _is_empty(rows: list[tuple[Any, ...]]) -> bool:
    """An aggregate over nothing gives one NULL."""
    return all(value is None for row in rows for value in row)


def _same(rows: Iterator[tuple[Any, ...]], gold: list[Any], is_ordered: Callable[[], bool]) -> bool:
    """Stops at the first row that the gold lacks, so no prediction fills the memory."""
    left, found = Counter(gold), []
    for row in rows:
        if not left[row]:
            return False
        left[row] -= 1
        found.append(row)
    return len(found) == len(gold) and (found == gold or not is_ordered())
