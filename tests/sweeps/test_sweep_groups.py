"""Which cells a sweep trains together."""

from types import SimpleNamespace

import pytest

from compgen.config import configure
from compgen.errors import UserError
from compgen.sweeps import groups
from compgen.training import mesh

H100 = 60 * 10**9  # What JAX takes of its memory.


def plan(cells, size=None, workers=1, **shared):
    settings = {"Run.task": "demo", "Train.steps": 750} | shared
    jobs = [
        SimpleNamespace(
            name=str(number),
            rank=0,
            config=configure.resolve(bindings=configure.to_bindings(settings | cell)),
        )
        for number, cell in enumerate(cells)
    ]
    return [list(map(int, group)) for group in groups.plan(jobs, size, workers).groups]


def seeds(count):
    return [{"Run.seed": seed} for seed in range(count)]


@pytest.fixture
def on_a_gpu(monkeypatch):
    monkeypatch.setattr(mesh, "device_memory", lambda device: H100)
    return {"Mesh.tuned_for": "accelerator"}


def test_a_cpu_fuses_only_tiny_models(tiny_t5):
    assert plan(seeds(3)) == [[0], [1], [2]]
    assert plan(seeds(3), **{"Run.model": tiny_t5}) == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, [12, 12]),
        ({"Run.model": "t5-large"}, [2] * 12),
        ({"Run.model": "t5-base", "Run.method": "lora"}, [12, 12]),
        ({"Run.model": "t5-3b", "Optimizer.name": "adafactor"}, [1] * 24),
    ],
)
def test_the_size_follows_the_memory(on_a_gpu, settings, sizes):
    assert list(map(len, plan(seeds(24), **on_a_gpu, **settings))) == sizes


def test_groups_are_small_enough_for_every_worker_to_have_one(on_a_gpu):
    assert plan(seeds(6), workers=3, **on_a_gpu) == [[0, 1], [2, 3], [4, 5]]
    assert plan(seeds(6), 6, workers=3, **on_a_gpu) == [[0, 1, 2, 3, 4, 5]]


@pytest.mark.parametrize(("backend", "devices"), [("tpu", 1), ("gpu", 2), ("cpu", 2)])
def test_workers_are_refused_where_they_cannot_share_the_devices(monkeypatch, backend, devices):
    monkeypatch.setattr("jax.default_backend", lambda: backend)
    for count in ("device_count", "process_count"):
        monkeypatch.setattr(f"jax.{count}", lambda: devices)
    with pytest.raises(UserError, match=r"--gin\.Sweep\.workers=1"):
        plan(seeds(2), workers=2)


def test_what_may_differ_within_a_group_and_what_may_not(on_a_gpu):
    cells = [
        {},
        {"Optimizer.learning_rate": 0.1, "Train.dropout": 0.1, "Train.steps": 500},
        {"Run.method": "prompt"},
        {"Train.batch_size": 8},
        {"Train.steps": 10},  # It would idle for nearly all of the others' steps.
        {"Run.model": "t5-base"},
        {"Run.method": "prompt", "Run.seed": 1},
        {"Run.method": "prompt", "Prompt.length": 5},
    ]
    assert plan(cells, **on_a_gpu) == [[0, 1], [2, 6], [3], [4], [5], [7]]
    assert plan(cells, 3, **on_a_gpu)[0] == [0, 1, 4]
    assert plan(cells, 1, **on_a_gpu) == [[number] for number in range(8)]
