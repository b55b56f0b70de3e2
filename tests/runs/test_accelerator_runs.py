"""Whole runs with an accelerator's settings: what they compile, choose, hold and save."""

import json
import os
import signal
import subprocess
import sys

import jax
import pytest

import compgen
from bench import accelerator, harness
from compgen.errors import Interrupted
from compgen.records.saved_run import SavedRun
from compgen.training import mesh
from compgen.training.checkpoints import Checkpoints
from compgen.training.step import Step

ACCELERATOR = {"Mesh.tuned_for": "accelerator"}

# Refuses any program that lacks the platform's options, as a GPU would spend minutes tuning it.
CHECKED = """
import sys
from jax._src import compiler as jax_compiler
from compgen.cli.main import main
from compgen.models import compiler

compiler.OPTIONS["cpu"], compiler._accepts = {"xla_gpu_autotune_level": 0}, lambda wanted: True
unchecked = jax_compiler.compile_or_get_cached

def checked(backend, module, devices, options, *rest, **more):
    assert dict(options.env_option_overrides) == compiler.OPTIONS["cpu"], str(module)[:200]
    return unchecked(backend, module, devices, options, *rest, **more)

jax_compiler.compile_or_get_cached = checked
sys.exit(main())
"""


def losses(path):
    return [row["loss"] for row in SavedRun(path).read_metrics() if "loss" in row]


def checksums(path, step):
    return json.loads((path / f"checkpoints/step_{step}/checksums.json").read_text())


@pytest.fixture
def saves(monkeypatch):
    """The step and the items of each write."""
    seen, write = [], Checkpoints.write

    def noting(self, step, **items):
        seen.append((step, [name for name, arrays in items.items() if arrays]))
        write(self, step, **items)

    monkeypatch.setattr(Checkpoints, "write", noting)
    return seen


@pytest.fixture
def peaked(monkeypatch):
    """Makes step 20 the best, whatever validation finds."""
    from compgen.training.callbacks import Validator

    validate = Validator.__call__

    def scored(self, weights, progress):
        def measure(weights):
            return -abs(progress.step - 20.0), self.measure(weights)[1]

        return validate(Validator(self.settings, measure), weights, progress)

    monkeypatch.setattr(Validator, "__call__", scored)
    return ACCELERATOR | {"Validation.every": 10}


@pytest.mark.parametrize("flags", [(), ("--rerank",)])
def test_a_run_compiles_few_programs_all_with_our_options_and_the_next_none(
    tiny_t5, tiny_task, tmp_path, flags
):
    cache, found = tmp_path / "compiled", []
    environment = {k: v for k, v in os.environ.items() if "PERSISTENT_CACHE" not in k}
    for out in (tmp_path / "first", tmp_path / "second"):
        command = [sys.executable, "-c", CHECKED, "run", tiny_task, "--model", tiny_t5, *flags]
        command += ["--steps=40", "--gin.Mesh.tuned_for=accelerator", "--out", out]
        subprocess.run(command, env=environment | {"JAX_COMPILATION_CACHE_DIR": cache}, check=True)
        found.append((set(cache.iterdir()), losses(out), SavedRun(out).read_predictions("test")))
    # A GPU adds two: one that tries the options, and the checksums.
    assert 0 < len(found[0][0]) <= 6 + 2 * len(flags)
    assert found[0] == found[1]


def test_the_best_weights_wait_on_the_device_for_the_next_save(run_tiny, tmp_path, saves, peaked):
    held = run_tiny(tmp_path / "held", steps=40, gin=peaked)
    assert saves == [(20, ["weights"]), (40, ["weights"])]
    saved = run_tiny(tmp_path / "saved", steps=40, gin=peaked | {"Saving.every": 10})
    assert saves[2] == (10, ["weights", "optimizer"])
    assert held["train"]["selected_step"] == saved["train"]["selected_step"] == 20
    assert checksums(tmp_path / "held", 20) == {
        "weights": checksums(tmp_path / "saved", 20)["weights"]
    }
    rows = SavedRun(tmp_path / "held").read_predictions("test")
    found = compgen.load(tmp_path / "held").predict(row["input"] for row in rows)
    assert found == [row["prediction"] for row in rows]


@pytest.mark.parametrize("stop", [20, 30, 40])
def test_a_stopped_run_keeps_its_best_weights_and_its_choices(
    run_tiny, tmp_path, peaked, monkeypatch, stop
):
    whole, stopped, step = tmp_path / "whole", tmp_path / "stopped", Step.__call__
    run_tiny(whole, steps=40, gin=peaked)

    def stopping(self, state, batches, schedules, plain):
        if schedules[0].step + len(plain) == stop:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(self, state, batches, schedules, plain)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Step, "__call__", stopping)
        run_tiny(stopped, steps=40, gin=peaked)
    monkeypatch.setattr(mesh, "_repays_compiling", lambda *given: True)
    assert run_tiny(stopped, steps=40, gin=peaked)["provenance"]["devices"]["scan"]
    assert losses(stopped) == losses(whole)
    for number in (20, 40):
        assert checksums(stopped, number)["weights"] == checksums(whole, number)["weights"]
    assert not run_tiny(tmp_path / "new", steps=2, gin=peaked)["provenance"]["devices"]["scan"]


def test_an_ensembles_members_train_together(run_tiny, tmp_path):
    results = run_tiny(tmp_path, steps=20, gin=ACCELERATOR | {"Run.ensemble": 3})
    assert results["train"]["group_size"] == 3
    assert len({tuple(losses(SavedRun(tmp_path).member(n).path)) for n in range(3)}) == 3


@pytest.mark.parametrize("where", ["compgen.training.step.Step", "compgen.decoding.pool.Pool"])
def test_a_full_device_gives_one_line_with_the_setting(
    cgen, tiny_t5, tiny_task, tmp_path, monkeypatch, where
):
    def full(*given):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying\nto ...")

    monkeypatch.setattr(f"{where}.__call__", full)
    outcome = cgen("run", tiny_task, "--model", tiny_t5, "--steps", 2, "--out", tmp_path)
    assert outcome.status == 1 and "Traceback" not in outcome.err
    assert "--gin.Mesh.micro_batch_tokens=" in outcome.err.splitlines()[-1]


def test_the_gpus_benchmark_names_tests_that_exist():
    assert not [name for name in accelerator.TESTS if not (harness.ROOT / "tests" / name).exists()]
