from collections import Counter
from dataclasses import replace

import pytest

from compgen.data.examples import Example, fingerprint
from compgen.data.sampling import sample
from compgen.errors import UserError

ROWS = [Example(str(i), f"in {i}", "out", "ab"[i < 10]) for i in range(100)]


def ids(examples):
    return [int(example.id) for example in examples]


def test_a_sample_is_ordered_nested_and_seeded():
    small, large = ids(sample(ROWS, 5)), ids(sample(ROWS, 30))
    assert small == [
        44,
        61,
        68,
        72,
        92,
    ]  # Stored runs are paired by their samples, so this may never change.
    assert large == sorted(large) and set(small) < set(large)
    assert ids(sample(ROWS, 5, seed=1)) != small
    assert sample(ROWS, None) == sample(ROWS, 101) == ROWS
    with pytest.raises(UserError, match="1 or more"):
        sample(ROWS, 0)


def test_per_category():
    assert Counter(e.category for e in sample(ROWS, 20, per_category=True)) == {"a": 20, "b": 10}


def test_some_rows_can_be_drawn_last():
    last = {str(i) for i in range(90)}
    assert ids(sample(ROWS, 10, last=last)) == list(range(90, 100))
    assert len(sample(ROWS, 15, last=last)) == 15


def test_a_fingerprint_is_of_the_text_and_its_order():
    assert (
        fingerprint(ROWS) == fingerprint(replace(e, id="") for e in ROWS) != fingerprint(ROWS[::-1])
    )
    assert fingerprint([Example("0", "a b", "c")]) != fingerprint([Example("0", "a", "b c")])
