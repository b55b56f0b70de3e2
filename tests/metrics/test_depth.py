import gzip

import pytest

from compgen.metrics.depth import recursion_depths


@pytest.mark.parametrize(
    ("target", "cp", "pp"),
    [
        ("nap ( agent = * owl )", 0, 0),
        ("give ( theme = pen ( nmod . in = box ) , recipient = owl ( nmod . on = log ) )", 0, 1),
        (
            "say ( ccomp = a ( ccomp = b ( theme = c ( nmod . in = d ( nmod . on = e ) ) ) ) )",
            2,
            2,
        ),
        ("a . nmod . in ( x _ 1 , x _ 4 ) AND b . nmod . on ( x _ 4 , x _ 7 )", 0, 2),
        ("a . nmod . in ( x _ 1 , x _ 4 ) AND b . nmod . on ( x _ 9 , x _ 12 )", 0, 1),
    ],
)
def test_depth_is_the_longest_chain(target, cp, pp):
    assert recursion_depths(target) == {"cp": cp, "pp": pp}


def test_both_forms_agree_with_the_sentence(shared):
    with gzip.open(shared / "reference/cogs/dev.tsv.gz", "rt") as file:
        rows = [line.split("\t") for line in file]
    for sentence, original, variable_free, _ in rows:
        assert recursion_depths(original) == recursion_depths(variable_free)
        assert recursion_depths(original)["cp"] == sentence.split().count("that")
