import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compgen.errors import UserError
from compgen.forms.calls import CALLS
from compgen.forms.canonical import Canonical, learn
from compgen.forms.reversible import shorten
from compgen.forms.sparql import SPARQL, query, spell

HEAD = "SELECT count ( * ) WHERE"
BOTH = f"{HEAD} {{ ?x0 a film . M0 edits ?x0 . M0 edits M1 . M0 writes ?x0 . M0 writes M1 }}"


def canonical(targets):
    """Its table has been through JSON, as a run's has."""
    return Canonical(json.loads(json.dumps(learn(SPARQL, targets))))


def test_conjuncts_are_grouped_and_any_order_of_them_is_read_as_the_same():
    form, frame = canonical([BOTH]), "SELECT count(*) WHERE lb {} rb".format
    assert form.write(BOTH) == frame("( ?x0 a film ) . ( M0 ( edits , writes ) ( ?x0 , M1 ) )")
    other = "( M0 ( writes , edits ) ( M1 ) ) . ( ?x0 a film ) . ( M0 ( edits , writes ) ( ?x0 ) )"
    assert form.read(frame(other)) == BOTH
    assert form.read(frame("( M0 ( edits ) )")) is None


NODES = st.sampled_from(["?x0", "?x1", "M0", "M1"])


@given(st.lists(st.tuples(NODES, st.sampled_from(["a", "!=", "p", "^q"]), NODES), min_size=1))
def test_any_sorted_query_round_trips_with_its_repeats(triples):
    target = query("SELECT DISTINCT ?x0 WHERE", sorted(triples, key=spell))
    form = canonical([BOTH])
    assert form.read(form.write(target)) == target


def test_cfq_round_trips_in_both_spellings_and_has_its_authors_groups(shared):
    with gzip.open(shared / "reference/cfq/mcd1_dev_pairs.tsv.gz", "rt") as file:
        _, raw, preprocessed, theirs = zip(*(x.rstrip("\n").split("\t") for x in file), strict=True)
    for targets in (preprocessed, raw):
        form = canonical(targets[:200])
        assert [form.read(form.write(target)) for target in targets] == list(targets)
    # Theirs has shorter names, and no repeats.
    ours = [" ".join(map(shorten, form.write(target).split())) for target in raw]
    once = [len(set(found := SPARQL.triples(target)[1])) == len(found) for target in raw]
    assert sum(once) > 1000
    assert [a == b for a, b in zip(ours, theirs, strict=True)] == once


@pytest.mark.parametrize(
    ("formalism", "target", "cause"),
    [
        (SPARQL, f"{HEAD} {{ M1 p M0 . M0 p M1 }}", "alphabetical"),
        (CALLS, "f ( a )", "Only SPARQL"),
    ],
)
def test_targets_that_it_could_not_give_back_are_refused(formalism, target, cause):
    with pytest.raises(UserError, match=cause):
        learn(formalism, [target])
