import collections

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from compgen.training.order import Order

COSTS = np.random.default_rng(0).integers(5, 90, 640)


def test_an_epoch_has_each_example_once():
    order = Order([512], [1], COSTS[:512], 16, seed=0)
    for epoch in range(2):
        drawn = np.concatenate([order(step) for step in range(32 * epoch, 32 * epoch + 32)])
        assert sorted(drawn) == list(range(512))


@given(st.lists(st.integers(1, 40), min_size=1, max_size=3), st.integers(1, 50), st.integers(0, 99))
def test_a_step_depends_only_on_the_seed_and_its_number(sizes, batch_size, step):
    make = lambda: Order(sizes, range(1, len(sizes) + 1), COSTS, batch_size, seed=3)  # noqa: E731
    walked = make()
    for earlier in range(max(step - 3, 0), step):
        walked(earlier)
    assert walked(step).tolist() == make()(step).tolist()
    assert len(walked(step)) == batch_size
    assert walked(step).max() < sum(sizes)


@given(st.lists(st.integers(1, 200), min_size=1, max_size=3), st.integers(1, 9), st.integers(0, 99))
def test_unseen_examples_are_those_that_no_step_has(sizes, batch_size, steps):
    order = Order(sizes, range(1, len(sizes) + 1), COSTS, batch_size, seed=3)
    seen = {index for step in range(steps) for index in order(step).tolist()}
    assert order.unseen(steps).sum() == sum(sizes) - len(seen)


def test_seeds_differ():
    assert set(Order([640], [1], COSTS, 16, 0)(0)) != set(Order([640], [1], COSTS, 16, 1)(0))


def test_a_mixture_keeps_its_rates_whatever_the_sizes():
    order = Order([600, 10, 30], [0.25, 0.5, 0.25], COSTS, 8, seed=0)
    drawn = np.concatenate([order(step) for step in range(64)])
    assert collections.Counter(np.digitize(drawn, [600, 610])) == {0: 128, 1: 256, 2: 128}


def test_steps_have_nearly_equal_tokens_and_mix_lengths():
    steps = [COSTS[Order([640], [1], COSTS, 16, seed=0)(step)] for step in range(40)]
    totals = [costs.sum() for costs in steps[:32]]
    assert max(totals) < 1.02 * min(totals)
    assert all(costs.min() < 20 and costs.max() > 75 for costs in steps)
