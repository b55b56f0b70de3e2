import gc
import json

import numpy as np
import pytest

import compgen
from compgen.csl import seeds
from compgen.csl.derivations import chart, derives
from compgen.csl.factoring import factors
from compgen.csl.induction import induce
from compgen.csl.model import Model
from compgen.csl.objective import Objective
from compgen.csl.rules import RuleSet, matches, occurs
from compgen.csl.settings import Csl, Recipe
from compgen.csl.spelling import Spelling
from compgen.csl.target_types import Typing
from compgen.data.examples import Example
from compgen.errors import UserError
from compgen.forms.grammars import inference

REFERENCES = {
    "geo_template_1": "geoquery_template1",
    "geo_tmcd_1": "geoquery_tmcd1",
    "geo_length": "geoquery_length",
    "cogs300": "cogs",
}


def parse(*lines):
    spelling = Spelling.of([], "(),")
    return spelling, spelling.read("\n".join(lines), "rules")


def test_the_worked_example_of_the_authors_tool():
    spelling, rules = parse(
        *(
            f"{f} of {x} ### {f} ( {x} )"
            for f, x in [("area", "m0"), ("area", "m1"), ("mayor", "m0")]
        ),
        "mayor of m1 ### mayor ( m1 )",
    )
    *pairs, new = rules
    grammar = induce(pairs, seeds.find(pairs, spelling.vocabulary), lambda _: True, Recipe())
    assert len(grammar.rules) == 5
    assert spelling.write(grammar.rules).split("\n")[1] == "NT_1 of NT_2 ### NT_1 ( NT_2 )"
    assert derives(new, grammar.rules)


@pytest.mark.parametrize(
    ("whole", "known", "options", "expected"),
    [
        ("a b ### f ( x )", "b ### x", {}, ["a NT_1 ### f ( NT_1 )"]),
        ("a b ### f ( x )", "a NT_1 ### f ( NT_1 )", {}, ["b ### x"]),
        ("b a b ### f ( x )", "b ### x", {}, []),
        ("b two ### x x", "b ### x", {}, []),
        ("b two ### x x", "b ### x", {"repeated_slots": True}, ["NT_1 two ### NT_1 NT_1"]),
        ("b two ### x y x y", "NT_1 two ### NT_1 NT_1", {}, ["b ### x y"]),
        ("b two ### x y", "NT_1 two ### NT_1 NT_1", {}, []),
        ("a b ### x", "b ### x", {}, []),
        ("a b ### x", "b ### x", {"lone_slots": True}, ["a NT_1 ### NT_1"]),
        ("NT_1 b ### NT_1 x", "b ### x", {"max_arity": 1}, []),
        (
            "NT_1 c a NT_2 ### g ( NT_2 ) NT_1",
            "NT_1 c NT_2 ### NT_2 NT_1",
            {},
            ["a NT_1 ### g ( NT_1 )"],
        ),
    ],
)
def test_factors(whole, known, options, expected):
    _, (whole, known, *expected) = parse(whole, known, *expected)
    assert factors(whole, known, Recipe(**options)) == expected


def test_a_slot_covers_at_least_one_token():
    _, (pattern, short, long) = parse("a NT_1 b ### NT_1", "a b ### x", "c a b b ### x")
    assert not occurs(pattern.source, short.source)
    assert occurs(pattern.source, long.source)


def test_a_rule_whose_source_is_a_slot_wraps_a_bounded_number_of_times():
    _, (*rules, once, twice) = parse(
        "a ### x", "NT_1 ### f ( NT_1 )", "a ### f ( x )", "a ### f ( f ( x ) )"
    )
    assert derives(once, rules)
    assert not derives(twice, rules)
    assert len(chart(twice, rules, wraps=2)[twice.source]) == 3


@pytest.mark.parametrize("line", ["a b", "a NT_1 ### x", "NT_1 NT_1 ### NT_1", "a ### NT_1"])
def test_a_broken_rule_is_named(line):
    with pytest.raises(UserError, match="rules, line 2"):
        parse("a ### b", line)


def test_words_that_look_like_notation_survive_a_file():
    examples = [Example("0", "# NT_1 ### \\x %format", 'NT_2 ( "a ### b" )')]
    spelling = Spelling.of(examples, '()"')
    rule = spelling.pair(examples[0])
    assert spelling.read(spelling.write([rule]), "rules") == [rule]
    assert spelling.texts(rule) == (examples[0].input, examples[0].target)


@pytest.fixture(params=REFERENCES)
def reference(request, shared, real_data):
    task, folder = compgen.benchmark(REFERENCES[request.param]), shared / "reference/csl"
    rows = 300 if task.name == "cogs" else None
    spelling = Spelling.of(task.examples("train")[:rows], inference.signs_of(task.formalism))
    splits = {
        split: [spelling.pair(example) for example in task.examples(split)[:rows]]
        for split in ("train", "dev", "test")
    }
    rules, own_seeds = (
        spelling.read((folder / f"{request.param}.{kind}.txt").read_text(), kind)
        for kind in ("rules", "seeds")
    )
    metrics = json.loads((folder / "metrics.json").read_text())[request.param]
    return task, spelling, splits, RuleSet(rules), set(own_seeds), metrics


def derivable(pairs, grammar):
    return sum(derives(pair, grammar.inside(*pair)) for pair in pairs)


def test_the_authors_grammars_measure_as_their_tool_says(reference):
    task, _, splits, grammar, _, metrics = reference
    objective = Objective(splits["train"], Csl().recipe(task.formalism))
    assert sum(map(objective.size, grammar.rules)) == metrics["size"]
    assert sum(map(objective.penalty, grammar.rules)) == pytest.approx(metrics["penalty"], abs=0.01)
    assert sum(map(objective.size, set(splits["train"]))) == metrics["initial_size"]
    uniform = Model(grammar, np.zeros((1000, 1)), np.zeros((1, len(grammar.rules))))
    for split, pairs in splits.items():
        assert derivable(pairs, grammar) == metrics[split]["gold_derivable"]
        parses = sum(uniform.predict(pair.source) is not None for pair in pairs)
        assert parses == metrics[split]["source_parses"]


def test_our_grammars_derive_as_much_as_the_authors(reference):
    task, spelling, splits, _, their_seeds, metrics = reference
    found = seeds.find(splits["train"], spelling.vocabulary)
    if task.name == "cogs":  # Theirs have the lemmas of the whole training set.
        every = seeds.find(list(map(spelling.pair, task.examples("train"))), spelling.vocabulary)
        assert len(their_seeds - every) <= 0.02 * len(their_seeds)
        found = their_seeds
    assert found == their_seeds
    targets = (" ".join(spelling.vocabulary.decode(pair.target)) for pair in splits["train"])
    typing = Typing(inference.infer(targets, task.formalism), spelling.vocabulary)
    recipe = Csl().recipe(task.formalism)
    grammar = induce(splits["train"], found, lambda target: bool(typing.of(target)), recipe)
    assert derivable(splits["train"], grammar) == len(splits["train"])
    theirs = metrics["test"]
    assert derivable(splits["test"], grammar) >= theirs["gold_derivable"] - 0.03 * theirs["n"]


def test_matching_finds_every_cover_and_leaves_no_cycle():
    """A sweep's worker seldom collects garbage, and a cycle for each match made CSL crawl there."""
    gc.collect()
    gc.disable()
    try:
        found = list(matches("a\x01b\x02\x03c", "axbybzwc", lambda covered: covered != "yb"))
        assert gc.collect() == 0
    finally:
        gc.enable()
    assert found == [("x", "y", "bzw"), ("x", "ybz", "w"), ("xby", "z", "w")]
