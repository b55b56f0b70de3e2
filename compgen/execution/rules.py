"""When two SQL queries count as giving the same answer. docs/sql.md sets the rules side by side."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from compgen.execution import answers
from compgen.execution.answers import Match, Row
from compgen.forms.sql import text as sql_text
from compgen.forms.sql.formalism import Sql

# By our own rule a prediction gets this long, or ten times what its gold query took.
LEAST_SECONDS = 2.0


@dataclasses.dataclass(frozen=True)
class Rule:
    name: str
    compare: Callable[[list[Row], Iterator[Row]], Match]
    # Whether the order of rows counts, given the gold query.
    is_ordered: Callable[[str, Sql], bool]
    # What is run for a query, given its text and its dialect.
    prepared: Callable[[str, str], str]
    gold_seconds: float
    # A prediction's time, given what the gold query took.
    seconds: Callable[[float], float]
    # What becomes of stored text that is not UTF-8, as `bytes.decode` names it.
    decoding_errors: str
    # The databases on which the two must agree, given the row's own.
    files: Callable[[Path], list[Path]] = lambda path: [path]
    # The texts to try for a prediction, until one runs.
    readings: Callable[[str], list[str]] = lambda text: [text]
    counts_failed_gold: bool = False  # As a wrong row. Otherwise the row is left out.
    runs_blank_text: bool = False  # As a query that gives no rows.


def _has_outer_order(gold: str, formalism: Sql) -> bool:
    if (found := formalism.is_ordered(gold)) is None:
        return re.search(r"(?i)\border\s+by\b", gold) is not None
    return found


def _as_spider_runs_it(text: str, dialect: str) -> str:
    """Its evaluator closes operators and fixes the year even inside a literal."""
    text = sql_text.first_statement(re.sub(r"([<>!]) =", r"\1=", text), dialect)
    text = sql_text.replaced(r"(?<![\w.$])distinct(?![\w$])", lambda _: "", text, dialect)
    return re.sub(r"(?i)year\s*+\(\s*+curdate\s*+\(\s*+\)\s*+\)\s*+", "2020", text)


def _test_suite(path: Path) -> list[Path]:
    """A database that has a folder of its own may have variants beside it."""
    beside = sorted(path.parent.glob("[!.]*.sqlite")) if path.parent.name == path.stem else []
    return list(dict.fromkeys([path, *beside]))


def _with_placeholders_filled(text: str) -> list[str]:
    """Spider's evaluator puts 1 for every `value`, which also ruins a name that has that word.

    So the text is first tried as it is.
    """
    return list(dict.fromkeys([text, text.replace("value", "1")]))


_COMPGEN = Rule(
    "compgen",
    answers.as_bags,
    is_ordered=_has_outer_order,
    prepared=sql_text.with_closed_operators,
    gold_seconds=30,
    seconds=lambda gold: max(LEAST_SECONDS, 10 * gold),
    decoding_errors="surrogateescape",
)
# evaluation.py of taoyds/test-suite-sql-eval, with --etype exec and no other option.
_SPIDER = Rule(
    "spider",
    answers.as_bags_with_columns_in_any_order,
    is_ordered=lambda gold, _: "order by" in gold.lower(),
    prepared=_as_spider_runs_it,
    gold_seconds=60,
    seconds=lambda _: 60,
    decoding_errors="ignore",
    files=_test_suite,
    readings=_with_placeholders_filled,
)
# evaluation_ex.py of bird-bench/mini_dev, where the two queries share 30 seconds.
_BIRD = Rule(
    "bird",
    answers.as_sets,
    is_ordered=lambda *_: False,
    prepared=lambda text, _: text,
    gold_seconds=30,
    seconds=lambda gold: max(30 - gold, 0.01),
    decoding_errors="strict",
    counts_failed_gold=True,
    runs_blank_text=True,
)
RULES = {rule.name: rule for rule in (_COMPGEN, _SPIDER, _BIRD)}
