"""The intermediate forms of COGS and CFQ, there and back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compgen.forms.cogs_inverse import lemmas, to_original
from compgen.forms.cogs_original import COGS_ORIGINAL
from compgen.forms.reversible import from_reversible, long_names, to_reversible
from compgen.forms.sparql import SPARQL, preprocess

SENTENCE = "The owl on a log tried to run ."
ORIGINAL = (
    "* owl ( x _ 1 ) ; owl . nmod . on ( x _ 1 , x _ 4 ) AND log ( x _ 4 ) AND "
    "try . agent ( x _ 5 , x _ 1 ) AND try . xcomp ( x _ 5 , x _ 7 ) AND "
    "run . agent ( x _ 7 , x _ 1 )"
)
FREE = (
    "try ( agent = * owl ( nmod . on = log ) , xcomp = run ( agent = * owl ( nmod . on = log ) ) )"
)


def test_cogs_both_ways():
    assert COGS_ORIGINAL.variable_free(ORIGINAL) == FREE
    assert lemmas([(SENTENCE, ORIGINAL)]) == {"tried": "try"}
    assert to_original(SENTENCE, FREE, {"tried": "try"}) == ORIGINAL


@pytest.mark.parametrize(
    "prediction",
    [
        FREE[:-2],
        FREE.replace("log", "cat"),
        "try ( agent = * owl , xcomp = run ( agent = log ) )",
        "try ( xcomp = run ( agent = * owl ) )",
        "try ( agent = * owl , xcomp = run ( theme = * owl ) )",
        "owl",
    ],
)
def test_what_does_not_fit_the_sentence_has_no_inverse(prediction):
    assert to_original(SENTENCE, prediction, {"tried": "try"}) is None


@pytest.mark.parametrize(
    "form",
    [
        "LAMBDA a . owl ( a )",
        "owl ( x _ 1 ) AND cat ( x _ 2 )",
        "owl ( x _ 1 ) AND cat ( x _ 1 )",
        "run . agent ( x _ 1 , x _ 2 )",
        "f . a ( x _ 0 , x _ 1 ) AND g . a ( x _ 1 , x _ 2 ) AND h . a ( x _ 2 , x _ 1 )",
        " AND ".join(f"f . {r} ( x _ {i} , x _ {i + 1} )" for i in range(60) for r in "ab")
        + " AND f ( x _ 60 )",
    ],
    ids=["lambda", "two roots", "two names", "no name", "cycle", "doubling"],
)
def test_what_is_no_tree_has_no_variable_free_form(form):
    assert COGS_ORIGINAL.variable_free(form) is None


@st.composite
def sentences(draw):
    """Words and their variable-free form. The same few words recur, to try the alignment."""

    def noun():
        word, definite = draw(st.sampled_from(["owl", "box"])), draw(st.booleans())
        words, form = ["the" if definite else "a", word], "* " * definite + word
        if draw(st.integers(0, 2)) < 2:
            return draw(st.sampled_from([(words, form), (["Mia"], "Mia")]))
        inner = noun()
        return [*words, "in", *inner[0]], f"{form} ( nmod . in = {inner[1]} )"

    def clause():
        words, agent = noun()
        link, role = draw(st.sampled_from([([], "theme"), (["that"], "ccomp"), (["to"], "xcomp")]))
        rest = {
            "theme": noun,
            "ccomp": clause,
            "xcomp": lambda: (["run"], f"run ( agent = {agent} )"),
        }
        more, form = rest[role]()
        return [*words, "saw", *link, *more], f"see ( agent = {agent} , {role} = {form} )"

    words, form = clause()
    return " ".join(words), form


@given(sentences())
def test_cogs_invert_then_convert(pair):
    original = to_original(*pair, {"saw": "see"})
    assert COGS_ORIGINAL.variable_free(original) == pair[1]


RAW = (
    "SELECT DISTINCT ?x0 WHERE {\n?x0 a ns:people.person .\n?x0 ns:a.b/ns:film.edit M1 .\n"
    "?x0 ns:a.b/ns:film.edit M2 .\n?x0 ns:film.write M1 .\n?x0 ns:film.write M2 .\n"
    "FILTER ( ?x0 != M3 ) .\nM3 ^ns:gender ns:m.02z\n}"
)


def test_cfq_both_ways():
    assert to_reversible(RAW) == (
        "SELECT DISTINCT ?x0 WHERE lb ( ?x0 a people.person ) . "
        "( ?x0 ( film.edit , film.write ) ( M1 , M2 ) ) . ( FILTER ( ?x0 != M3 ) ) . "
        "( M3 ( #gender ) ( m.02z ) ) rb"
    )
    assert preprocess(RAW).endswith(
        "?x0 film.write M2 . FILTER ( ?x0 != M3 ) . M3 ^ns:gender m_02z }"
    )
    assert from_reversible(to_reversible(RAW), long_names([RAW])) == preprocess(RAW)
    assert from_reversible(to_reversible(RAW)[:-3], {}) is None


def test_two_names_may_not_shorten_alike():
    with pytest.raises(ValueError, match="both shorten to c"):
        long_names(["ns:a/ns:c ns:b/ns:c"])


ends = st.sampled_from(["?x0", "?x1", "M0", "M1", "ns:m.0lb"])
relations = st.sampled_from(["a", "ns:verb", "ns:p/ns:album", "^ns:verb", "ns:x|ns:y"])
conjuncts = st.tuples(ends, relations, ends).map(" ".join) | st.tuples(ends, ends).map(
    lambda pair: "FILTER ( {} != {} )".format(*pair)
)


@given(st.lists(conjuncts, min_size=1, max_size=12))
def test_cfq_convert_then_invert(body):
    raw = f"SELECT count(*) WHERE {{ {' . '.join(body)} }}"
    back = from_reversible(to_reversible(raw), long_names([raw]))
    assert SPARQL.conjuncts(back) == SPARQL.conjuncts(preprocess(raw)) is not None
