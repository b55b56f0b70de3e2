"""What a task's `database` names, and the execution match on it."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compgen.data.examples import Example
from compgen.data.sources import GITHUB, Source
from compgen.errors import UserError
from compgen.execution import sqlite
from compgen.execution.funql import FunqlJudge
from compgen.execution.geobase import read_geobase
from compgen.execution.judge import Judge, OpenJudge
from compgen.forms.formalism import Formalism
from compgen.forms.sql.formalism import SQL, Sql

logger = logging.getLogger(__name__)

WASP = f"{GITHUB}/andreadayo/WASP/9148a823ebe9fe9d2d303732ed3f780f201b5a34"
TEXT2SQL = f"{GITHUB}/jkkummerfeld/text2sql-data/5050bad2309a93636ea4788d3660c9202bf11e0e/data"
# The databases that go by a name, and are downloaded.
PUBLISHED = {
    "geobase": Source(
        "geoquery/geobase",
        f"{WASP}/data/geo-funql/eval/geobase.pl",
        "sha256:f3088e645e5ce1ed83e71dcf46ca4031a3c0247cd35bcac40061acd9ff71b75f",
    ),
    **{
        name: Source(
            f"text2sql/{name}-db.added-in-2020.sqlite",
            f"{TEXT2SQL}/{name}-db.added-in-2020.sqlite",
            checksum,
        )
        for name, checksum in {
            "geography": "sha256:98955372123cd9a8e761b00c2c67fbf221f1b8699927add538b53154c702dd3c",
            "advising": "git:100f301d1a791d21eb669707df47c62faa3bf904",
            "atis": "git:56088e4773cc4df782653f8b6ee28ecdf4fef727",
        }.items()
    },
}


class Executed(NamedTuple):
    # For each example whether the answers match, or None if its gold program failed.
    matches: list[bool | None]
    notes: list[dict[str, str]]  # For its row of the predictions.
    summary: dict[str, Any]


def located(database: str, folder: Path) -> str:
    """Returns a published database's name as it is, and a path so that it holds from any folder."""
    if database in PUBLISHED and not (folder / database).is_file():
        return database
    return os.path.abspath(folder / os.path.expanduser(database))  # noqa: PTH100, PTH111


def check(database: str, examples: Sequence[Example]) -> None:
    """Refuses rows whose file is missing, so that this shows before any training."""
    for example in () if database in PUBLISHED else examples:
        sqlite.database_of(database, example)


def execute(
    database: str, formalism: Formalism, examples: Sequence[Example], predictions: Sequence[str]
) -> Executed | None:
    """Returns None, with a warning, if a published database can't be had."""
    try:
        opened = _judge(database, formalism)
    except UserError as error:
        logger.warning("The execution match is left out. %s", error)
        return None
    with opened() as judge:
        verdicts = list(map(judge, examples, predictions))
    answered = [each.matches for each in verdicts if not (each.gold_error or each.gold_is_empty)]
    summary = {
        "gold_failed": sum(bool(each.gold_error) for each in verdicts),
        "gold_empty": sum(each.gold_is_empty for each in verdicts),
        "predictions_failed": sum(bool(each.error) for each in verdicts),
        "match_where_not_empty": 100 * sum(answered) / len(answered) if answered else None,
    }
    notes = [{"gold_error": each.gold_error, "execution_error": each.error} for each in verdicts]
    return Executed(
        [None if each.gold_error else each.matches for each in verdicts],
        [{key: text for key, text in note.items() if text} for note in notes],
        summary,
    )


def _judge(database: str, formalism: Formalism) -> OpenJudge:
    locate: Callable[[Example], Path] = functools.partial(sqlite.database_of, database)
    if database in PUBLISHED:
        path = PUBLISHED[database].fetch()
        if database == "geobase":
            return lambda: contextlib.nullcontext(_funql(path))
        locate = lambda _: path  # noqa: E731
    return lambda: sqlite.judge(locate, formalism if isinstance(formalism, Sql) else SQL)


@functools.lru_cache(1)
def _funql(path: Path) -> Judge:
    return FunqlJudge(read_geobase(path))
