"""The semantic match is checked against SQLite itself, on random tables."""

import itertools
import random
import sqlite3
from pathlib import Path

import pytest

from compgen.benchmarks import registry, task_grammar
from compgen.errors import UserError
from compgen.forms.catalog import detect
from compgen.forms.grammars import grounding, inference, notation
from compgen.forms.sql.formalism import SQL, Sql
from tests.programs import SQL_NAMES, SQL_VALUES

# The queries of a group mean the same, and those of two groups don't.
GROUPS = [
    [
        "SELECT T1.a FROM t AS T1 WHERE T1.s = 'x' AND T1.b > 1",
        "select p.A from T p where (p.b>1) and 'x' = p.s;",
        "SELECT a FROM t WHERE b > 1 AND t.s = 'x'",
    ],
    ["SELECT a FROM t WHERE s = 'X' AND b > 1"],
    ["SELECT a FROM t WHERE s = 'x' OR b > 1"],
    ["SELECT a FROM t WHERE s = 'x' AND 1 > b"],
    ["SELECT a FROM t WHERE s = 'x' AND b > 2"],
    ["SELECT DISTINCT a FROM t WHERE s = 'x' AND b > 1"],
    [
        "SELECT a FROM t WHERE a = 1 AND b = 1 OR s = 'x'",
        "SELECT a FROM t WHERE s = 'x' OR (b = 1 AND a = 1)",
    ],
    ["SELECT a FROM t WHERE a = 1 AND (b = 1 OR s = 'x')"],
    ['SELECT a FROM t WHERE s = "x"'],
    ['SELECT a FROM t WHERE s = "X"'],
    ["SELECT a FROM t WHERE b IN (1, 2)"],
    ["SELECT a FROM t WHERE b NOT IN (1, 2)"],
    ["SELECT a FROM t WHERE s LIKE 'x'"],
    ["SELECT a FROM t WHERE s NOT LIKE 'x'"],
    ["SELECT a, b FROM t"],
    ["SELECT b, a FROM t"],
    ["SELECT a - b - 1 FROM t", "SELECT (a - b) - 1 AS d FROM t"],
    ["SELECT a - (b - 1) FROM t"],
    [
        "SELECT x.a FROM t x JOIN t y ON x.a < y.b",
        "SELECT y.a FROM t y INNER JOIN t x ON y.a < x.b",
    ],
    ["SELECT y.a FROM t x JOIN t y ON x.a < y.b"],
    ["SELECT x.a FROM t x LEFT JOIN t y ON x.a < y.b"],
    [
        "SELECT a FROM t x WHERE a IN (SELECT x.b FROM u x)",
        "SELECT a FROM t WHERE a IN (SELECT b FROM u)",
    ],
    ["SELECT a FROM t x WHERE a IN (SELECT x.b FROM u y)"],
    ["SELECT d.m FROM (SELECT a AS m, b AS n FROM t) d", "SELECT k FROM (SELECT a k, b l FROM t)"],
    ["SELECT d.m FROM (SELECT a AS n, b AS m FROM t) d"],
    ["SELECT m FROM (SELECT * FROM (SELECT a + 5 AS m, b + 7 AS n FROM t))"],
    ["SELECT m FROM (SELECT * FROM (SELECT a + 5 AS n, b + 7 AS m FROM t))"],
    ["WITH w AS (SELECT a AS m, b + 2 AS n FROM t) SELECT w.m + 3 FROM w"],
    ["WITH w AS (SELECT a AS n, b + 2 AS m FROM t) SELECT w.m + 3 FROM w"],
    ["SELECT a + 1 AS b FROM t WHERE b > 1"],
    ["SELECT a + 1 AS c FROM t WHERE c > 1"],
    ["SELECT count(*) FROM (SELECT a AS b FROM t) JOIN u USING (b)"],
    ["SELECT count(*) FROM (SELECT a AS b FROM t) NATURAL JOIN (SELECT b AS c FROM u)"],
    [
        "SELECT s, COUNT(*) AS n FROM t GROUP BY s HAVING n > 1 ORDER BY n, s",
        "SELECT s, count(*) FROM t GROUP BY s HAVING count(*) > 1 ORDER BY count(*) ASC, t.s",
    ],
    ["SELECT s, count(*) FROM t GROUP BY s HAVING count(*) > 1 ORDER BY count(*) DESC, s"],
    ["SELECT a AS b, b AS a FROM t ORDER BY a, b"],
    ["SELECT a AS a, b AS b FROM t ORDER BY a, b"],
    ["SELECT a FROM t UNION SELECT b FROM u"],
    ["SELECT a FROM t UNION ALL SELECT b FROM u"],
    ["SELECT a FROM t ORDER BY a LIMIT 1"],
    ["SELECT a FROM t ORDER BY a LIMIT 1 OFFSET 1", "SELECT a FROM t ORDER BY a LIMIT 1, 1"],
]


def results(query):
    found = []
    for seed in range(12):
        rng, database = random.Random(seed), sqlite3.connect(":memory:")
        for table in "tu":
            database.execute(f"CREATE TABLE {table} (a, b, s)")
            rows = [(rng.randrange(4), rng.randrange(4), rng.choice("xXy")) for _ in range(7)]
            database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows)
        found.append(database.execute(query).fetchall())
        database.close()
    return found


def test_two_queries_match_if_and_only_if_sqlite_always_gives_the_same_rows():
    queries = [(query, number) for number, group in enumerate(GROUPS) for query in group]
    answers = {query: results(query) for query, _ in queries}
    for (one, group), (other, others) in itertools.combinations(queries, 2):
        assert SQL.semantic_key(one) is not None
        keys_agree = SQL.semantic_key(one) == SQL.semantic_key(other)
        assert keys_agree == (answers[one] == answers[other]) == (group == others), (one, other)


def test_parts_have_tables_for_aliases_and_no_values():
    query = 'SELECT c.name FROM City AS c WHERE c.pop > 5 AND c.state = "utah" ORDER BY pop DESC'
    assert SQL.atoms(query) == {
        *("SELECT", "FROM", "WHERE", "AND", ">", "=", "ORDER BY", "DESC", "<lit>"),
        *("city", "city.name", "city.pop", "city.state"),
    }
    assert {"SELECT( city.name )", ">( city.pop )", "=( <lit> )"} < SQL.compounds(query).keys()
    other = "select name from city where state='ohio' and pop>9 order by city.pop desc"
    assert SQL.template(query) == SQL.template(other) != SQL.template(other.replace(">", "<"))


@pytest.mark.parametrize(
    "text",
    [
        *("", "name", "SELECT", "SELECT FROM t", "SELECT a FROM", "SELECT a, FROM t", "SHOW x y"),
        *("SELECT a FROM t WHERE", "SELECT (a FROM t", "SELECT 1; SELECT 2", "SELECT 'a FROM t"),
        *(
            "SELECT a FROM t ORDER BY",
            "SELECT a FROM t AS",
            "SELECT " + "(" * 5000 + "1" + ")" * 5000,
        ),
    ],
    ids=lambda text: text[:30],
)
def test_what_sqlite_cannot_parse_has_no_tree(text):
    assert not SQL.parses(text)
    assert (SQL.parse(text), SQL.semantic_key(text), SQL.compounds(text)) == (None, None, {})


@pytest.mark.parametrize(
    "text",
    [
        "SELECT a FROM t" + " JOIN t" * 40,
        "SELECT " + "DATE(" * 30 + "a" + ")" * 30,
        "SELECT " + "DATE(" * 30,
        "SELECT " + "(SELECT " * 22 + "1" + " AS a ORDER BY a, a)" * 22,
    ],
    ids=["joins", "calls", "open calls", "aliases"],
)
def test_what_would_take_for_ever_to_parse_has_no_tree(text):
    assert SQL.parse(text) is None
    assert SQL.parses("SELECT a FROM t" + " JOIN t" * 6)


def test_spaced_operators_comments_and_escaped_quotes_are_read():
    plain = SQL.semantic_key("SELECT a FROM t WHERE a >= 1")
    assert plain == SQL.semantic_key("SELECT a -- it's one,\nFROM t WHERE a > = 1") is not None
    assert Sql.in_dialect("mysql").parses(r"SELECT a FROM t WHERE s = 'it\'s' AND b = 'x'")
    assert "t.`B`" in Sql.in_dialect("postgres").atoms('SELECT a FROM t WHERE a = "B"')


def test_a_dialect_decides_what_parses():
    query = "SELECT TOP 3 a FROM t"
    assert not SQL.parses(query) and Sql.in_dialect("tsql").parses(query)
    with pytest.raises(UserError, match="Did you mean 'postgres'"):
        Sql.in_dialect("postgresql")


def test_the_grammar_keeps_to_the_schema_and_admits_new_aliases_and_values():
    train = ["SELECT T1.a FROM t AS T1 WHERE T1.b < 2.5", "SELECT count(*) FROM u"]
    grammar = notation.read(notation.write(inference.infer(train, SQL)), "file")
    assert grammar == inference.infer(train, SQL)
    assert grammar.accepts("select max(z.b) from u as z where a<>'new' and b in (select a from t);")
    for wrong in (
        "SELECT c FROM t",
        "SELECT a FROM v",
        "SELECT a FROM t WHERE",
        "SELECT a b c FROM t",
    ):
        assert not grammar.accepts(wrong), wrong
    assert inference.infer(train, SQL, any_names=True).accepts("SELECT c FROM v")


@pytest.mark.parametrize("dialect", SQL_VALUES)
def test_the_grammar_admits_any_value_and_any_quoted_name_where_names_are_open(dialect):
    train, formalism = ["SELECT a FROM t WHERE b = 'x'"], Sql.in_dialect(dialect)
    closed = notation.read(notation.write(inference.infer(train, formalism)), "file")
    opened = inference.infer(train, formalism, any_names=True)
    for value in SQL_VALUES[dialect]:
        assert closed.accepts(f"SELECT a FROM t WHERE b = {value} AND a = 'y'"), value
    for name in SQL_NAMES:
        query = f"SELECT t.{name} FROM {name} AS t"
        assert opened.accepts(query) and not closed.accepts(query), name
    for wrong in ("'a", "'a'b'", "`a", "1.2.3"):
        assert not opened.accepts(f"SELECT a FROM t WHERE b = {wrong}"), wrong


def test_a_closed_grammar_has_each_quoted_name_of_training():
    grammar = inference.infer([f"SELECT t.{name} FROM t" for name in SQL_NAMES], SQL)
    assert grammar == notation.read(notation.write(grammar), "file")
    assert all(grammar.accepts(f"SELECT max({name}) FROM t") for name in SQL_NAMES)
    assert not grammar.accepts("SELECT `Other Name` FROM t")


def test_a_value_that_is_copied_from_the_input_has_its_quote_doubled():
    pairs = [(f"stock at {x}", f"SELECT n FROM t WHERE s = '{x}'") for x in ("Mill", "Old Yard")]
    grammar = inference.infer([target for _, target in pairs], SQL)
    own = grounding.ground(grammar, grounding.learn(grammar, pairs)).for_input("stock at Baker's")
    assert own.accepts("SELECT n FROM t WHERE s = 'Baker''s'")
    assert not own.accepts("SELECT n FROM t WHERE s = 'Mill'")


def test_a_grammar_of_format_1_keeps_its_meaning():
    text = (Path(__file__).parents[1] / "stored/sql_grammar_format_1/targets.cfg").read_text()
    grammar = notation.read(text, "file")
    assert notation.write(grammar) == text
    assert grammar.accepts("SELECT a FROM t WHERE b < 2.5 OR b = 'x'")
    assert not grammar.accepts("SELECT a FROM t WHERE b = '(x)'")
    unsigned = notation.read("ROOT => <integer> . <integer>", "file", inference.signs_of(SQL))
    assert unsigned.accepts("2.5")


@pytest.mark.parametrize("name", ["sql_geography", "sql_advising", "sql_atis"])
def test_the_published_queries_parse_and_are_in_their_grammar(real_data, name):
    task = registry.find(name)
    for each in (task, registry.find(f"{name}_question")):
        assert all(each.examples(split) for split in each.splits)  # It checks the published sizes.
    train = task.sample("train", 150)
    assert detect((e.input, e.target) for e in train) is SQL
    assert all(SQL.parses(e.target) for e in train)
    grammar = task_grammar.infer(task, train)
    assert sum(left == "##ROOT" for left, _ in grammar.productions) == 2  # None needs its own rule.
