"""A grammar of SELECT statements, over the tables, columns and functions that training has."""

import itertools
import re
from collections.abc import Iterator, Sequence

from compgen.forms.grammars.grammar import Production
from compgen.forms.grammars.symbols import BACKSLASHED, DOUBLED, WORD, scan, terminals
from compgen.forms.sql.formalism import Sql
from compgen.forms.sql.text import has_backslash_escapes

# [ is one so that a word may touch <, which T5 writes as an escape that ends in it.
_SIGNS = '(),.;=<>!+-*/%|[]"'
# With more tables than one database has, a test set is likely to bring its own.
_MOST_TABLES = 60

# A word in capitals is a keyword, one in lower case a nonterminal, and [this] is optional.
_RULES = """
root: query [;]
query: [with] union [order] [limit]
with: WITH [RECURSIVE] views
views: [views ,] name [( words )] AS ( query )
words: [words ,] name
union: select ¦ union combine select ¦ union combine part ¦ part combine select ¦ part combine part
part: ( union [order] [limit] )
combine: UNION [ALL] ¦ INTERSECT ¦ EXCEPT
select: SELECT [DISTINCT] outputs from [WHERE test] [group] ¦ SELECT values [WHERE test]
values: [values ,] test [alias]
outputs: [outputs ,] output
output: * ¦ name . * ¦ test [alias]
alias: AS name ¦ AS <quoted>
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
check: sum [NOT] IN ( query ) ¦ sum [NOT] IN ( tests ) ¦ sum [NOT] LIKE sum [ESCAPE <quoted>]
check: sum [NOT] BETWEEN sum AND sum ¦ sum IS [NOT] NULL
compare: = [=] ¦ < [=] ¦ > [=] ¦ < > ¦ ! =
quantifier: ALL ¦ ANY ¦ SOME
sum: term ¦ sum operator term
operator: + ¦ - ¦ * ¦ / ¦ % ¦ | |
term: - term ¦ + term ¦ <string> ¦ <quoted> ¦ <integer> ¦ <number> ¦ NULL ¦ TRUE ¦ FALSE
term: moment <quoted> ¦ INTERVAL <quoted> [<word>] ¦ INTERVAL <integer> <word>
term: CURRENT_DATE ¦ CURRENT_TIME ¦ CURRENT_TIMESTAMP ¦ moment ( tests )
moment: DATE ¦ TIME ¦ TIMESTAMP
term: [name .] column ¦ ( tests ) ¦ ( query ) ¦ CAST ( test AS <word> [( tests )] )
term: function ( [arguments] ) [window] ¦ CASE [test] cases [ELSE test] END
term: aggregate ( [DISTINCT] test ) [window] ¦ COUNT ( * ) [window] ¦ extreme ( test , tests )
arguments: * ¦ [DISTINCT] tests
window: OVER ( [PARTITION BY tests] [order] )
cases: [cases] WHEN test THEN test
aggregate: COUNT ¦ SUM ¦ AVG ¦ extreme
extreme: MIN ¦ MAX
name: <word> ¦ <string> ¦ <quoted-name>
"""
_KEYWORDS = frozenset(re.findall(r"\b[A-Z_]+\b", _RULES))
BARE_ALIAS = Production("##ALIAS", (WORD,))


def signs_of(formalism: Sql) -> str:
    return _SIGNS + (BACKSLASHED if has_backslash_escapes(formalism.dialect) else DOUBLED)


def quoted_names(text: str, signs: str) -> list[str]:
    """Returns what is in quotes, but for the values that follow a comparison."""
    pairs = itertools.pairwise(scan(text, signs))
    return [b for a, b in pairs if b[0] in "`[" or (b[0] == '"' and a not in ("=", "<", ">"))]


def productions(texts: Sequence[str], formalism: Sql, *, any_names: bool) -> Iterator[Production]:
    """An alias may be any word. So may a table or a column, with `any_names`."""
    for line in _RULES.strip().splitlines():
        left, _, choices = line.partition(": ")
        for choice in choices.split(" ¦ "):
            parts = [
                [part[1:-1].split(), []] if part[0] == "[" else [[part]]
                for part in re.findall(r"\[.*?\]|\S+", choice)
            ]
            for chosen in itertools.product(*parts):
                right = tuple(map(_symbol, itertools.chain(*chosen)))
                yield Production(_symbol(left), right)
    signs = signs_of(formalism)
    spellings = {word for text in texts for word in scan(text, signs)}
    for keyword in _KEYWORDS:
        seen = {word for word in spellings if word.upper() == keyword}
        for spelling in seen | {keyword, keyword.lower()}:
            yield Production(_symbol(keyword), (spelling,))
    names = _names(texts, formalism)
    for left, found in names.items():
        for word in spellings:
            if word.strip('`"[]').lower() in found:
                yield Production(left, terminals([word]))
        if left != "##FUNCTION" and (any_names or len(names["##TABLE"]) > _MOST_TABLES):
            yield Production(left, ("##NAME",))


def _symbol(word: str) -> str:
    if not word.replace("_", "").isalpha():
        return word
    return f"##KEYWORD_{word}" if word.isupper() else f"##{word.upper()}"


def _names(texts: Sequence[str], formalism: Sql) -> dict[str, set[str]]:
    """Returns the tables, columns and functions in lower case."""
    found = {left: set[str]() for left in ("##TABLE", "##COLUMN", "##FUNCTION")}
    for text in texts:
        tables, columns = formalism.names(text) or ((), ())
        found["##TABLE"].update(tables)
        found["##COLUMN"].update(columns)
        pairs = itertools.pairwise(formalism.tokens(text))
        called = (
            a for a, b in pairs if b == "(" and a.isidentifier() and a.upper() not in _KEYWORDS
        )
        found["##FUNCTION"].update(map(str.lower, called))
    return found
