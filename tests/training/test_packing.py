import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compgen.models.network import Numerics
from compgen.models.t5 import T5
from compgen.training import packing

SIZES = st.lists(st.tuples(st.integers(1, 10), st.integers(1, 20)), min_size=1, max_size=30)
MODEL = T5().build(Numerics())


@given(SIZES, st.integers(1, 4))
def test_every_example_is_in_one_row_that_holds_it(sizes, rows):
    sizes = np.array(sizes)
    batches = packing.assign(sizes, packing.Shape(rows, {"inputs": 10, "targets": 20}))
    assert {len(batch) for batch in batches} == {rows}
    every_row = [row for batch in batches for row in batch]
    assert sorted(np.concatenate(every_row)) == list(range(len(sizes)))
    assert all((sizes[row].sum(axis=0) <= [10, 20]).all() for row in every_row)


def test_an_example_is_never_cut_to_fit():
    with pytest.raises(ValueError, match="longer than a row"):
        packing.assign(np.array([[11, 1]]), packing.Shape(1, {"inputs": 10, "targets": 20}))


@given(SIZES, st.integers(1, 4), st.integers(1, 200))
def test_a_chosen_shape_respects_the_shards_and_the_budget(sizes, shards, budget):
    longest = {"inputs": 10, "targets": 20}
    shape = packing.choose_shape(
        [np.array(sizes)], longest, shards=shards, max_tokens=budget, model=MODEL
    )
    assert shape.rows % shards == 0
    assert all(shape.lengths[lane] >= length for lane, length in longest.items())
    tokens = shape.rows // shards * sum(shape.lengths.values())
    assert tokens <= budget or shape.rows == shards


def test_even_steps_fill_one_micro_batch():
    lengths = np.array([[6 + n // 2, 10 + 2 * n] for n in range(16)])
    longest = {"inputs": 13, "targets": 40}
    shape = packing.choose_shape([lengths], longest, shards=1, max_tokens=2048, model=MODEL)
    assert len(packing.assign(lengths, shape)) == 1
    assert lengths.sum() > 0.9 * shape.rows * sum(shape.lengths.values())


def test_rows_carry_segments_and_positions():
    a, b = ({"x": {"tokens": np.int32(tokens)}} for tokens in ([7, 8], [9]))
    rows = packing.fill([[a, b], []], packing.Shape(2, {"x": 4}), a)["x"]
    assert rows["tokens"].tolist() == [[7, 8, 9, 0], [0] * 4]
    assert rows["segments"].tolist() == [[1, 1, 2, 0], [0] * 4]
    assert rows["positions"][0].tolist() == [0, 1, 0, 0]
