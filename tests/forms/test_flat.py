import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import compgen
from compgen.data.sampling import sample
from compgen.errors import UserError
from compgen.forms import Tree
from compgen.forms.calls import CALLS
from compgen.forms.catalog import FORMALISMS
from compgen.forms.flat import grammar
from compgen.forms.flat.form import Flat, learn
from tests.programs import PROGRAMS, generate


def flat(targets, formalism=CALLS):
    """Its table has been through JSON, as a run's has."""
    pairs = [("", target) for target in targets]
    return Flat(formalism, json.loads(json.dumps(learn(formalism, pairs))))


def test_only_an_unusual_number_of_arguments_is_marked():
    form = flat(["count ( exclude ( lake , size ( m0 ) ) )", "size ( lake )", "most ( size , m0 )"])
    assert form.write("count ( exclude ( lake , size ( m0 ) ) )") == "count exclude lake size m0"
    assert form.write("most ( size , m0 )") == "most size /0 m0"
    assert form.write("new ( salt lake , /2 )") == "new /2 salt /+ lake //2"
    assert form.read("exclude count m0 lake") == "exclude ( count ( m0 ) , lake )"


@pytest.mark.parametrize(
    "output", ["", "count", "lake lake", "exclude lake", "/", "/1 lake", "lake /+", "count lake /"]
)
def test_what_is_not_one_tree_stands_for_nothing(output):
    assert flat(["count ( exclude ( lake , m0 ) )"]).read(output) is None


def test_a_list_ends_with_a_mark_unless_the_program_ends_there():
    form = flat([f"all ( {' , '.join('a' * count)} )" for count in (1, 2, 5)] + ["not ( a )"])
    assert form.write("all ( all ( a , a ) , not ( all ( a ) ) )") == "all all a a / not all a"


@pytest.mark.parametrize(
    "targets",
    [
        ["f(a, g(b))", "f(g(a), [a, b])", 'send("x  y", now())'],
        ["f(a,g(b))", "f(g(a),b)"],
        ["answer(stateid(new york))", "answer(cityid('st. paul', _))"],
    ],
)
def test_the_users_spacing_comes_back(targets):
    form = flat(targets, FORMALISMS["funql"])
    assert [form.read(form.write(target)) for target in targets] == targets


@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - {"sql", "tokens", "calls"}))
def test_every_formalism_round_trips_and_its_grammar_admits_the_targets(name):
    targets = PROGRAMS[name]
    form = flat(targets, FORMALISMS[name])
    found = grammar.infer(form, [("", target) for target in targets])
    for target in targets:
        assert form.read(form.write(target)) == target
        assert found.accepts(form.write(target))


def test_round_brackets_of_top_stay_round():
    targets = ["(IN:PLAY play (SL:SONG [live] help ) now )"]
    form = flat(targets, FORMALISMS["top"])
    assert form.read(form.write(targets[0])) == targets[0]


@pytest.mark.parametrize("name", ["sql", "tokens"])
def test_targets_that_no_tree_gives_back_are_refused(name):
    with pytest.raises(UserError, match="no flat form"):
        flat(PROGRAMS[name], FORMALISMS[name])


LABELS = st.sampled_from(["f", "g", "all", "a", "new york", "/", "/1", "//", '"a ) b"', "7"])
TREES = st.recursive(
    st.builds(Tree, LABELS),
    lambda trees: st.builds(Tree, LABELS, st.lists(trees, max_size=6).map(tuple)),
    max_leaves=12,
)


@given(st.lists(TREES, min_size=1, max_size=6), TREES)
def test_any_tree_round_trips_whatever_the_form_was_learned_from(train, tree):
    form, target = flat(map(CALLS.show, train)), CALLS.show(tree)
    assert form.read(form.write(target)) == target


@pytest.mark.parametrize("name", ["funql", "cogs", "sparql"])
def test_the_grammar_gives_only_whole_trees(name):
    form, generator = flat(PROGRAMS[name], FORMALISMS[name]), random.Random(0)
    found = grammar.infer(form, [("", target) for target in PROGRAMS[name]])
    outputs = set(filter(None, (generate(found, generator) for _ in range(100))))
    assert len(outputs) > 5
    if name != "sparql":  # Its head is several words, which the grammar lets come in any order.
        assert [output for output in outputs if form.read(output) is None] == []
    assert not any(found.accepts(f"{output} {output}") for output in outputs)


@pytest.mark.parametrize("name", ["geoquery_tmcd1", "geoquery_length", "cogs", "slog"])
def test_the_benchmarks_round_trip(real_data, name):
    task = compgen.benchmark(name)
    form = flat((e.target for e in sample(task.examples("train"), 2000)), task.formalism)
    for split in task.splits:
        for example in sample(task.examples(split), 440):
            assert form.read(form.write(example.target)) == example.target
