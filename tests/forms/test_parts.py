"""Atoms, compounds, templates and semantic keys, against values worked out from the definitions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compgen.forms.calls import CALLS, FUNQL
from compgen.forms.cogs import COGS
from compgen.forms.cogs_original import COGS_ORIGINAL
from compgen.forms.lists import LISPRESS, TOP
from compgen.forms.plain import TOKENS
from compgen.forms.renaming import UpToRenaming
from compgen.forms.reversible import REVERSIBLE
from compgen.forms.sparql import SPARQL


def ask(body, head="SELECT DISTINCT ?x0 WHERE"):
    return f"{head} {{ {body} }}"


def test_funql():
    program = "answer ( exclude ( lake , m0 ) )"
    assert FUNQL.atoms(program) == {"answer", "exclude", "lake", "m0"}
    assert set(FUNQL.compounds(program)) == {
        "answer( exclude )",
        "exclude( lake , __ )",
        "exclude( __ , m0 )",
    }
    assert FUNQL.compounds("f(f(f(x)))") == {"f( f )": 2, "f( x )": 1}


def test_cfq_compounds_are_of_the_graph():
    program = ask("?x0 a person . ?x0 wrote M1 . M2 hired ?x0")
    assert set(SPARQL.compounds(program)) == {
        "a( ? , person )",
        "wrote( ? , <lit> )",
        "hired( <lit> , ? )",
        "hired( __ , * ) person( * )",
        "hired( __ , * ) wrote( * , __ )",
        "person( * ) wrote( * , __ )",
    }
    grouped = "SELECT DISTINCT ?x0 WHERE lb ( M2 ( hired ) ( ?x0 ) ) . ( ?x0 a person ) . "
    assert REVERSIBLE.compounds(grouped + "( ?x0 ( wrote ) ( M1 ) ) rb") == SPARQL.compounds(
        program
    )


def test_both_forms_of_cogs_have_the_same_parts():
    original = "* owl ( x _ 1 ) ; see . agent ( x _ 2 , x _ 1 ) AND see . theme ( x _ 2 , Mia )"
    free = "see ( agent = * owl , theme = Mia )"
    assert COGS.atoms(free) == {"see", "agent", "theme", "*", "owl", "Mia"}
    assert "agent( * owl )" in COGS.compounds(free)
    for part in ("atoms", "compounds", "template"):
        assert getattr(COGS_ORIGINAL, part)(original) == getattr(COGS, part)(free)


def test_bigrams_and_slots():
    assert TOKENS.compounds("a b a b 7") == {"a b": 2, "b a": 1, "b <lit>": 1}
    assert TOP.compounds("[IN:A go [SL:B home ] now ]") == {"[IN:A [SL:B": 1}
    assert LISPRESS.atoms('(f "Ann" 3L (g))') == {"f", "g", "<lit>"}


@pytest.mark.parametrize(
    ("formalism", "program", "same", "other"),
    [
        (FUNQL, "loc(stateid('new york'))", "loc ( stateid ( new mexico ) )", "loc(riverid(red))"),
        (CALLS, 'f("a b", 1)', "f('c', -2.5)", "f(a, 1)"),
        (LISPRESS, '(f "Ann" 3L)', '(f "Bo (b)" 12L)', '(f "Ann" (g))'),
        (TOP, "[IN:A go [SL:B x ] ]", "[IN:A [SL:B y z ] now ]", "[IN:A [SL:C x ] ]"),
        (COGS, "see ( agent = Mia )", "run ( agent = * owl )", "see ( theme = Mia )"),
        (SPARQL, ask("?x0 p M1 . ?x0 q m_01"), ask("?x0 q m_02 . ?x0 p M3"), ask("M1 p ?x0")),
    ],
)
def test_templates_mask_literals(formalism, program, same, other):
    assert formalism.template(program) == formalism.template(same) != formalism.template(other)


@pytest.mark.parametrize(
    ("formalism", "program", "same", "other"),
    [
        (COGS, "f ( agent = a , theme = b )", "f(theme=b, agent=a)", "f ( agent = b , theme = a )"),
        (LISPRESS, "(f (& a (& b c)) d)", "(f (& (& c a) b) d)", "(f d (& a (& b c)))"),
        (
            COGS_ORIGINAL,
            "a ( x _ 1 ) AND b ( x _ 2 ) AND f . agent ( x _ 3 , x _ 1 )",
            "f.agent(x_7, x_2) AND b(x_1) AND a(x_2)",
            "a ( x _ 1 ) AND b ( x _ 2 ) AND f . agent ( x _ 3 , x _ 2 )",
        ),
        (
            COGS_ORIGINAL,
            "* a ( 4 ) ; f ( 9 , 4 )",
            "* a ( 0 ) ; f ( 1 , 0 )",
            "a ( 4 ) ; f ( 9 , 4 )",
        ),
        (
            SPARQL,
            ask("?x0 p ?x1 . ?x1 q ?x2 . FILTER ( ?x1 != M0 )"),
            ask("FILTER ( M0 != ?x2 ) . ?x2 q ?x1 . ?x0 p ?x2 . ?x0 p ?x2"),
            ask("?x1 p ?x0 . ?x0 q ?x2 . FILTER ( ?x0 != M0 )"),
        ),
    ],
)
def test_semantic_keys(formalism, program, same, other):
    key = formalism.semantic_key
    assert key(program) == key(same) != key(other)
    assert len({key(program), key(same), key(other)}) == 2


@given(st.lists(st.tuples(st.sampled_from("pq"), st.integers(0, 99)), max_size=9), st.randoms())
def test_any_renaming_of_a_tree_is_found(edges, random):
    def terms(names):
        return [(label, names[up % (i + 1)], names[i + 1]) for i, (label, up) in enumerate(edges)]

    names = [f"v{i}" for i in range(len(edges) + 1)]
    renamed = random.sample(terms(random.sample(names, len(names))), len(edges))
    assert UpToRenaming(terms(names), names) == UpToRenaming(renamed, names)


def test_conjunct_sets_forgive_order_but_not_a_loss():
    gold = SPARQL.conjuncts(ask("a p b . a q c", "SELECT count(*) WHERE"))
    assert gold == ("SELECT count ( * ) WHERE", {"a p b", "a q c"})
    assert SPARQL.conjuncts(ask("a q c . a p b", "SELECT count ( * ) WHERE")) == gold
    assert SPARQL.conjuncts(ask("a q c", "SELECT count(*) WHERE")) != gold
