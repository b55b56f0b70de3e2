"""Giving up on CSL before its induction."""

import itertools

import pytest

import compgen
from compgen.augmenters import csl, table
from compgen.augmenters.augmenter import Sampling
from compgen.csl.parser import CslParser
from compgen.csl.settings import Csl
from compgen.errors import GaveUp
from compgen.forms.targets import TargetForm
from compgen.predictors.csl import parser_of
from compgen.predictors.predictor import Request

QUICK = Csl(steps=1)


def messages(rows=324):
    """Each copies a phrase of its own, though every word is common."""
    phrases = itertools.islice(itertools.product("abcdefghijklmnopqr", repeat=2), rows)
    pairs = [(f"say {a} {b} now", f"[IN:SAY [SL:TEXT {a} {b} ] ]") for a, b in phrases]
    task = compgen.Task(train=pairs).benchmark
    return task, task.examples("train")


def test_auto_and_the_reranker_induce_nothing_where_csl_would_memorize(monkeypatch):
    monkeypatch.setattr(csl, "learn", None)
    report = table.auto(*messages(), Sampling("auto", 10, 0, QUICK)).report
    assert "100% of the training pairs copy a phrase" in report["why"]
    assert "csl" not in (report["by"] or "")
    found = parser_of(Request(messages, TargetForm()), QUICK)
    assert (type(found), "Csl.max_new_phrases" in str(found)) == (GaveUp, True)


def test_whoever_asks_for_csl_gets_it_with_a_warning(caplog):
    assert isinstance(parser_of(Request(messages, TargetForm()), QUICK, required=True), CslParser)
    assert "would only memorize" in caplog.text
    allowing = Csl(steps=1, max_new_phrases=1)
    assert isinstance(parser_of(Request(messages, TargetForm()), allowing), CslParser)


def test_a_few_pairs_are_not_judged():
    assert isinstance(parser_of(Request(lambda: messages(40), TargetForm()), QUICK), CslParser)


@pytest.mark.parametrize(
    "name", ["geoquery_standard", "geoquery_tmcd1", "cogs", "scan_addprim_jump", "sql_geography"]
)
def test_the_benchmarks_that_csl_suits_are_far_from_the_limit(real_data, name):
    task = compgen.benchmark(name)
    csl.check_promise(task, task.examples("train"), Csl(max_new_phrases=0.05))
