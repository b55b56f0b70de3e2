import pytest

from compgen.forms.grammars.inference import infer
from compgen.forms.qdmr import QDMR

STEPS = [
    """SELECT["Ann 's owls"]""",
    "PROJECT['nests of #REF', '#1']",
    "GROUP['count', '#2', '#1']",
    "COMPARATIVE['#1', '#3', 'is higher than #2']",
]
PROGRAM = repr(STEPS)


def test_operators_and_keywords_are_atoms_and_phrases_are_literals():
    assert QDMR.atoms(PROGRAM) == {"SELECT", "PROJECT", "GROUP", "count", "COMPARATIVE", "<lit>"}
    assert QDMR.template(PROGRAM) == (
        "SELECT ( <lit> ) ; PROJECT ( <lit> , #1 ) ; GROUP ( count , #2 , #1 ) ; "
        "COMPARATIVE ( #1 , #3 , <lit> #2 )"
    )


def test_a_reference_joins_two_operators():
    assert {"GROUP( 2: PROJECT )", "COMPARATIVE( 3: PROJECT )"} <= QDMR.compounds(PROGRAM).keys()


def test_quotes_make_no_difference_and_phrases_do():
    key = QDMR.semantic_key(PROGRAM)
    assert key == QDMR.semantic_key(f"[ {' , '.join(STEPS)} ]")
    assert key != QDMR.semantic_key(PROGRAM.replace("nests", "eggs"))


def test_the_inferred_grammar_admits_its_targets():
    assert infer([PROGRAM], QDMR).accepts(PROGRAM)


@pytest.mark.parametrize(
    "text", ["[]", "['owls']", "[SELECT[1]]", "[SELECT['a']", "[f('a')]", "[" * 9000, "-" * 9000]
)
def test_malformed(text):
    assert QDMR.parse(text) is None
