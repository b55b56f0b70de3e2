"""What the compiled training program does, on eight CPU devices and on one. It needs no gin."""

import dataclasses
import json
import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest

from compgen.models import stacking, weights
from compgen.models.network import Numerics
from compgen.training import mesh
from compgen.training.corpus import Corpus
from compgen.training.feed import Feed
from compgen.training.optimizers import Optimizer
from compgen.training.step import State, Step
from tests import tiny

SHAPE = dataclasses.replace(tiny.SHAPE, encoder_layers=2, decoder_layers=2)
OPTIMIZER = Optimizer(learning_rate=0.01).for_steps(50)


def corpus_of(lengths, seed=0):
    rng = np.random.default_rng(seed)
    inputs, targets = (
        [rng.integers(3, 128, n, np.int32) for n in side] for side in zip(*lengths, strict=True)
    )
    return Corpus(inputs, targets, [len(inputs)], [1.0])


def trainer(corpus, *, devices=1, batch_size=8, optimizer=OPTIMIZER, seed=0, **settings):
    model = SHAPE.build(Numerics())
    placement = mesh.place(
        mesh.Mesh(**settings),
        model,
        trainable=list(model.shapes()),
        optimizer_slots=2,
        longest=corpus.longest,
        devices=jax.devices()[:devices],
        memory=2**30,
    )
    feed = Feed(corpus, model, placement, batch_size=batch_size, seed=seed)
    layout = weights.layout(model, placement.mesh)
    values = weights.random_weights(model, layout, 0)
    if placement.scan:
        model, layout, values = model.stacked(), stacking.stack(layout), stacking.stack(values)
    step = Step(lambda w, *rest: model.bind(w).loss(*rest), optimizer, placement.mesh, layout, {})
    return feed, step, State(0, values, {}, step.initial_optimizer())


def losses(feed, step, state, count=3):
    return step(state, feed(range(count)).batches, count, 0).loss[:count].tolist()


def reductions_by_depth(text):
    """The loops around each all-reduce of the program, by the names of their operations."""
    lines = [line for line in text.splitlines() if re.search(r" all-reduce(-start)?\(", line)]
    return [re.search('op_name="([^"]*)', line)[1].count("while/body") for line in lines]


def on_eight_devices():
    corpus, found = corpus_of([(8, 8)] * 64), {}
    meshes = {
        "one": {"devices": 1},
        "data": {"devices": 8, "data": 8},
        "scanned": {"devices": 8, "data": 8, "scan": True},
        "all": {"devices": 8, "data": 2, "fsdp": 2, "tensor": 2, "scan": True},
    }
    for name, settings in meshes.items():
        feed, step, state = trainer(corpus, batch_size=32, micro_batch_tokens=16, **settings)
        found[name] = {
            "micro_batches": feed.micro_batches,
            "reductions": reductions_by_depth(step.compiled(feed.layout()).as_text()),
            "losses": losses(feed, step, state),
        }
    print(json.dumps(found))


def test_a_step_of_four_micro_batches_reduces_its_gradients_once(pytestconfig):
    script = "from tests.training.test_compiled import on_eight_devices as run; run()"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    text = subprocess.check_output(
        [sys.executable, "-c", script], cwd=pytestconfig.rootpath, env=environment
    )
    found = json.loads(text)
    for name in ("data", "scanned"):
        # It is in the loop over steps, and not in the one over micro-batches within that.
        assert (found[name]["micro_batches"], found[name]["reductions"]) == ([4], [1])
    for each in found.values():
        assert each["losses"] == pytest.approx(found["one"]["losses"], rel=1e-4)


def test_the_state_is_donated_and_the_program_asks_nothing_of_the_host():
    feed, step, state = trainer(corpus_of([(8, 8)] * 16))
    before, work = jax.tree.leaves((state.trainable, state.optimizer)), feed(range(16))
    with jax.transfer_guard("disallow"):
        jax.device_get(step(state, work.batches, 16, 0))
    assert state.step == 16 and all(array.is_deleted() for array in before)
    assert not re.search("callback|infeed|outfeed", step.lowered(work.batches).as_text())


def test_other_rates_lengths_seeds_and_like_data_share_one_program():
    programs = set()
    for seed, (rate, steps) in enumerate([(0.01, 50), (0.3, 4000), (1e-4, 7)]):
        lengths = np.random.default_rng(seed).integers((4, 6), (12, 20), (200 + 50 * seed, 2))
        optimizer = Optimizer(learning_rate=rate).for_steps(steps)
        options = {"optimizer": optimizer, "seed": seed, "tuned_for": "accelerator"}
        feed, step, _ = trainer(corpus_of(lengths, seed), batch_size=16, **options)
        programs.add(step.lowered(feed.layout()).as_text())
    assert len(programs) == 1


def test_an_outlier_is_trained_on_in_a_shape_of_its_own():
    corpus = corpus_of([(8, 8)] * 23 + [(400, 8)])
    feed, step, state = trainer(corpus, optimizer=Optimizer(learning_rate=0.0))
    assert [shape.lengths["inputs"] >= 400 for shape in feed.shapes] == [False, True]
    model = SHAPE.build(Numerics())
    rows = [[model.lanes(*pair)] for pair in zip(corpus.inputs, corpus.targets, strict=True)]
    batch = tiny.pack(rows, {"inputs": 400, "targets": 8})
    total, count = jax.jit(lambda w: model.bind(w).loss(batch, None))(state.trainable)
    assert np.mean(losses(feed, step, state)) == pytest.approx(float(total / count), rel=1e-5)


def test_batches_built_ahead_are_those_of_each_step_alone():
    corpus = corpus_of(np.random.default_rng(0).integers(2, 30, (100, 2)))
    ahead, alone = (trainer(corpus, micro_batch_tokens=100)[0] for _ in range(2))

    def of_step(work, step):
        first, last = np.asarray(work.batches.ends)[0, step - work.steps.start :][:2]
        return [np.asarray(x)[first:last].tolist() for x in jax.tree.leaves(work.batches.buckets)]

    found = {
        s: of_step(w, s)
        for w in ahead.ahead([range(1), range(1, 20), range(20, 30)])
        for s in w.steps
    }
    assert found == {
        step: of_step(alone(range(step, step + 1)), step) for step in reversed(range(30))
    }


def test_a_dispatch_with_more_micro_batches_than_usual_loses_none():
    feed, *_ = trainer(corpus_of([(8, 8)] * 8), micro_batch_tokens=128, steps_per_dispatch=1)
    batches = feed.pack([np.arange(800) % 8])
    (usual,) = feed.layout().buckets
    assert len(batches.buckets[0]["targets"]["labels"]) > usual["targets"]["labels"].shape[0]
    assert np.count_nonzero(batches.buckets[0]["targets"]["labels"]) == 800 * 8
