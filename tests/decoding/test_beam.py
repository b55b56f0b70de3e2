import jax
import numpy as np
import pytest

from compgen.decoding.beam import Beam
from compgen.decoding.loop import PoolShape

STOP, LIMIT = 1, 200


@pytest.mark.parametrize(("stopping", "steps"), [(0.9, 66), (0.1, LIMIT)])
def test_an_endless_hypothesis_is_given_up_only_if_a_better_output_has_ended(stopping, steps):
    search = Beam(np.arange(4) == STOP, width=2, best=2)
    shape = PoolShape(1, 1, LIMIT, 1, 1, 1, 1, 1)
    beam = jax.tree.map(lambda x: x[0, 0], search.begin(shape, np.zeros((1, 1), np.int32)))
    advance, ids = jax.jit(search._advance), np.array([[STOP, 2]] * 2)
    beam = advance(beam, np.log([[stopping, 1 - stopping]] * 2), ids, LIMIT)
    while beam.live:
        beam = advance(beam, np.array([[-np.inf, 0]] * 2), ids, LIMIT)
    assert beam.length - 1 == steps
    assert [output.tokens.tolist() for output in search.found(beam).outputs] == [[STOP]]
