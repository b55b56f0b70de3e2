"""dialect_answers.json has what PostgreSQL 15.18 and MySQL 9.6 answered, with null for an error."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

import compgen
from compgen.execution import queries
from compgen.execution.judge import Failed, Untranslatable
from compgen.execution.translating import translated

ANSWERS = json.loads((Path(__file__).parent / "dialect_answers.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("dialects") / "loans.sqlite"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(";".join(ANSWERS["setup"]))
    return path


def answer(path, query, dialect):
    return list(map(list, queries.rows(translated(queries.Query(path, query, dialect, "compgen")))))


@pytest.mark.parametrize(
    ("dialect", "case"), [(name, case) for name in ("postgres", "mysql") for case in ANSWERS[name]]
)
def test_a_query_gives_what_its_own_server_gives_or_is_left_out(path, dialect, case):
    if case.get("left_out") or case["rows"] is None:
        with pytest.raises(Failed) as raised:
            answer(path, case["query"], dialect)
        assert isinstance(raised.value, Untranslatable) == case.get("left_out", False)
    else:
        error = 5e-5 if dialect == "mysql" else 1e-12  # MySQL's quotients have four decimals.
        expected = [pytest.approx(row, abs=error) for row in case["rows"]]
        assert answer(path, case["query"], dialect) == expected


@pytest.mark.parametrize(
    ("dialect", "query"),
    [
        ("tsql", "SELECT AVG(days) FROM loan"),
        ("tsql", "SELECT id FROM loan WHERE title LIKE '[a-c]%'"),
        ("tsql", "SELECT title + 'x' FROM loan"),
        ("tsql", "SELECT TOP 50 PERCENT id FROM loan"),
        ("oracle", "SELECT id FROM loan WHERE title <> ''"),
        ("oracle", "SELECT id FROM loan WHERE ROWNUM < 3"),
        ("snowflake", "SELECT days + 1 AS next, next * 2 FROM loan"),
        ("bigquery", "SELECT DATE_DIFF(back, lent, MONTH) FROM loan"),
    ],
)
def test_other_dialects_get_only_what_is_standard(path, dialect, query):
    assert answer(path, "SELECT COUNT(*) FROM loan WHERE title LIKE 'a_b%'", dialect) == [[1]]
    with pytest.raises(Untranslatable):
        answer(path, query, dialect)


def test_rows_that_cannot_be_translated_are_left_out_and_counted(cgen, path, tmp_path):
    plain, odd = (
        "SELECT id FROM loan WHERE title LIKE 'A%'",
        "SELECT id FROM loan WHERE title ~ 'A'",
    )
    pairs = [(plain, "SELECT 1"), (plain, odd), (odd, odd), (plain, "SELECT `id` FROM (")]
    task = compgen.Task(test=[("q", x) for x, _ in pairs], database=path, dialect="postgres")
    task.save(tmp_path / "task")
    (tmp_path / "p.json").write_text(json.dumps([prediction for _, prediction in pairs]))
    command = ["score", tmp_path / "task", tmp_path / "p.json"]
    summary = json.loads(cgen(*command, "--json").out)
    counts = [summary["execution"][key] for key in ("untranslated", "predictions_failed")]
    assert (summary["execution_match"], counts) == (50, [2, 1])
    assert "leaves out 2 rows" in " ".join(cgen(*command).out.split())
