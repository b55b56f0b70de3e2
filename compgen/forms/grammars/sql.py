"""A grammar of SELECT statements, over the tables, columns and functions that training has."""

import itertools
import re
from collections.abc import Iterator, Sequence

from compgen.forms.grammars.grammar import Production
from compgen.forms.grammars.symbols import WORD, scan, terminals
from compgen.forms.sql.formalism import Sql

# [ is one so that a word may touch <, which T5 writes as an escape that ends in it.
SIGNS = "(),.;=<>!+-*/%|[]\"'"
# With more tables than one database has, a test set is likely to bring its own.
_MOST_TABLES = 60

# A word in capitals is a keyword, one in lower case a nonterminal, and [this] is optional.
_RULES = """
root: query [;]
query: [with] union [order] [limit]
with: WITH [RECURSIVE] views
views: [views ,] <word> [( words )] AS ( query )
words: [words ,] <word>
union: select ¦ union combine select ¦ union combine part ¦ part combine select ¦ part combine part
part: ( union [order] [limit] )
combine: UNION [ALL] ¦ INTERSECT ¦ EXCEPT
select: SELECT [DISTINCT] outputs from [WHERE test] [group] ¦ SELECT values [WHERE test]
values: [values ,] test [alias]
outputs: [outputs ,] output
output: * ¦ name . * ¦ test [alias]
alias: AS name
from: FROM sources
sources: source ¦ sources , source ¦ sources join source [on]
join: [NATURAL] [side] JOIN
side: INNER ¦ CROSS ¦ LEFT [OUTER] ¦ RIGHT [OUTER] ¦ FULL [OUTER]
on: ON test ¦ USING ( words )
source: table [alias] ¦ ( query ) [alias]
group: GROUP BY tests [HAVING test] ¦ HAVING test
order: ORDER BY keys
keys: [keys ,] test [direction]
direction: ASC ¦ DESC
limit: LIMIT <integer> [OFFSET <integer>] ¦ LIMIT <integer> , <integer>
tests: [tests ,] test
test: check ¦ test AND check ¦ test OR check
check: NOT check ¦ EXISTS ( query ) ¦ sum ¦ sum compare sum ¦ sum compare quantifier ( query )
check: sum [NOT] IN ( query ) ¦ sum [NOT] IN ( tests ) ¦ sum [NOT] LIKE sum
check: sum [NOT] BETWEEN sum AND sum ¦ sum IS [NOT] NULL
compare: = [=] ¦ < [=] ¦ > [=] ¦ < > ¦ ! =
quantifier: ALL ¦ ANY ¦ SOME
sum: term ¦ sum operator term
operator: + ¦ - ¦ * ¦ / ¦ % ¦ | |
term: - term ¦ <string> ¦ <quoted> ¦ <integer> [. <integer>] ¦ NULL ¦ TRUE ¦ FALSE
term: [name .] column ¦ ( tests ) ¦ ( query ) ¦ CAST ( test AS <word> )
term: function ( [arguments] ) [window] ¦ CASE [test] cases [ELSE test] END
term: aggregate ( [DISTINCT] test ) [window] ¦ COUNT ( * ) [window] ¦ extreme ( test , tests )
arguments: * ¦ [DISTINCT] tests
window: OVER ( [PARTITION BY tests] [order] )
cases: [cases] WHEN test THEN test
aggregate: COUNT ¦ SUM ¦ AVG ¦ extreme
extreme: MIN ¦ MAX
name: <word> ¦ <string>
"""
BARE_ALIAS = Production("##ALIAS", (WORD,))


def productions(texts: Sequence[str], formalism: Sql, *, any_names: bool) -> Iterator[Production]:
    """An alias may be any word. So may a table or a column, with `any_names`."""
    for line in _RULES.strip().splitlines():
        left, _, choices = line.partition(": ")
        for choice in choices.split(" ¦ "):
            parts = [
                [part.strip("[]").split(), []] if part[0] == "[" else [[part]]
                for part in re.findall(r"\[.*?\]|\S+", choice)
            ]
            for chosen in itertools.product(*parts):
                right = tuple(map(_symbol, itertools.chain(*chosen)))
                yield Production(_symbol(left), right)
    spellings = {word for text in texts for word in formalism.tokens(text)}
    for keyword in set(re.findall(r"\b[A-Z]+\b", _RULES)):
        seen = {word for word in spellings if word.upper() == keyword}
        for spelling in seen | {keyword, keyword.lower()}:
            yield Production(_symbol(keyword), (spelling,))
    names = _names(texts, formalism)
    for left, found in names.items():
        for word in spellings:
            if word.strip('`"').lower() in found:
                yield Production(left, terminals(scan(word, SIGNS)))
        if left != "##FUNCTION" and (any_names or len(names["##TABLE"]) > _MOST_TABLES):
            yield Production(left, ("##NAME",))


def _symbol(word: str) -> str:
    if not word.isalpha():
        return word
    return f"##KEYWORD_{word}" if word.isupper() else f"##{word.upper()}"


def _names(texts: Sequence[str], formalism: Sql) -> dict[str, set[str]]:
    """Returns the tables, columns and functions in lower case."""
    from sqlglot import exp

    found = {left: set[str]() for left in ("##TABLE", "##COLUMN", "##FUNCTION")}
    keywords = set(re.findall(r"\b[A-Z]+\b", _RULES))
    for text in texts:
        statement = formalism.statement(text)
        found["##TABLE"].update(table.name.lower() for table in statement.find_all(exp.Table))
        found["##COLUMN"].update(
            column.name.lower()
            for column in statement.find_all(exp.Column)
            if column.table or not column.this.args.get("quoted")
        )
        pairs = itertools.pairwise(formalism.tokens(text))
        called = (
            a for a, b in pairs if b == "(" and a.isidentifier() and a.upper() not in keywords
        )
        found["##FUNCTION"].update(map(str.lower, called))
    return found
