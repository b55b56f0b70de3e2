import dataclasses

import jax
import numpy as np
import pytest

from compgen.decoding.greedy import Greedy
from compgen.models.network import Numerics
from compgen.training import packing
from tests import tiny

MODEL = dataclasses.replace(tiny.SHAPE, tied_embeddings=False).build(Numerics())
INPUTS = [np.random.default_rng(n).integers(3, 128, 2 + 5 * n, np.int32) for n in range(9)]
STOPS = tuple(
    range(1, 128, 9)
)  # Enough that random weights end some outputs, at different lengths.
LIMIT = 30


@pytest.fixture(scope="module")
def weights():
    values = tiny.random_weights(MODEL, seed=2)
    # As they start, random layers soon repeat one token, and no output would end midway.
    return values | {"decoder/position_bias": 30 * values["decoder/position_bias"]}


@pytest.fixture(scope="module")
def expected(weights):
    """With no cache: the whole prefix is run again for each token."""
    logits = jax.jit(lambda batch: MODEL.bind(weights).logits(batch, None))
    shape = packing.Shape(1, {"inputs": 48, "targets": LIMIT})
    outputs = []
    for inputs in INPUTS:
        tokens = []
        while len(tokens) < LIMIT and not (tokens and tokens[-1] in STOPS):
            lanes = MODEL.lanes(inputs, np.int32([*tokens, 0]))
            tokens.append(
                int(logits(packing.fill([[lanes]], shape, lanes))[0, len(tokens)].argmax())
            )
        outputs.append(tokens)
    return outputs


@pytest.mark.parametrize(("usual_length", "max_tokens"), [(LIMIT, 4096), (4, 300)])
def test_outputs_do_not_depend_on_batches_or_room(weights, expected, usual_length, max_tokens):
    assert len({len(tokens) for tokens in expected}) > 2
    greedy = Greedy(
        MODEL, tiny.one_device(), stop_ids=STOPS, usual_length=usual_length, max_tokens=max_tokens
    )
    counts = []
    outputs = greedy(weights, INPUTS, LIMIT, counts.append)
    assert [output.tokens.tolist() for output in outputs] == expected
    assert [output.finished for output in outputs] == [tokens[-1] in STOPS for tokens in expected]
    assert {output.finished for output in outputs} == {True, False}
    assert sum(counts) == len(INPUTS)
    assert greedy(weights, [], LIMIT) == []
