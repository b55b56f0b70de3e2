import pytest

from compgen.forms.cogs_original import COGS_ORIGINAL
from compgen.metrics.matching import exact_match, unbalanced


@pytest.mark.parametrize(
    ("prediction", "target", "same"),
    [
        (" f (  a ,\tb )\n", "f ( a , b )", True),
        ("f(a,b)", "f ( a , b )", True),
        ("f ( ab )", "f ( a b )", False),
        ("F ( a )", "f ( a )", False),
        ('(f "a, b")', '(f "a , b")', False),
        ('( f "a  b" )', '(f "a b")', True),
        ("", "f", False),
    ],
)
def test_exact_match_forgives_whitespace_alone(prediction, target, same):
    assert exact_match(prediction, target) is same


def test_the_formalism_says_where_whitespace_is_free():
    assert exact_match("cat(x_1)", "cat ( x _ 1 )", COGS_ORIGINAL)
    assert not exact_match("cat ( x _ 1 1 )", "cat ( x _ 11 )", COGS_ORIGINAL)


@pytest.mark.parametrize("text", ["f ( a", "f a )", ") (", "( [ ) ]", "SELECT { a", '(f ")"'])
def test_unbalanced(text):
    assert unbalanced(text)


@pytest.mark.parametrize(
    "text", ["", '(f ":)")', r'(f "a \" (")', "f('a (b')", "[IN:A what 's [SL:B Jo 's ] ]"]
)
def test_brackets_in_string_literals_are_text(text):
    assert not unbalanced(text)
