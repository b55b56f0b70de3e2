import json
import sys
from importlib.util import find_spec

import jax
import pytest

from compgen.experiments import planning
from compgen.experiments.config import configure
from compgen.experiments.experiment import shard_run
from tests import tiny

needs_libtpu = pytest.mark.skipif(not find_spec("libtpu"), reason="needs the `plan` extra")

GIB = 2**30
ONE_LAYER = ["T5.encoder_layers=1", "T5.decoder_layers=1"]


def test_a_missing_compiler_names_the_extra(cgen, monkeypatch):
    monkeypatch.setitem(sys.modules, "libtpu", None)
    outcome = cgen("plan", "--tpu", "v5e-4", "--lengths", 16, 16)
    assert outcome.status != 0
    assert "Install compgen's `plan` extra" in outcome.err


@needs_libtpu
def test_the_real_step_compiles_for_a_tpu(cgen):
    small = [*ONE_LAYER, "T5.vocab_size=1024", "T5.width=128", "T5.mlp_width=128", "T5.heads=2"]
    outcome = cgen(
        "plan", "--tpu", "v5e-4", "--lengths", 16, 16, "--json", *(f"--gin.{b}" for b in small)
    )
    plan = json.loads(outcome.out)
    assert (plan["fits"], plan["mesh"]) == (True, {"data": 4, "fsdp": 1, "tensor": 1})
    # Weights, Adam's two slots and two copies of the gradients, at the least.
    assert 20 * plan["parameters"] < plan["bytes_per_device"] < GIB
    assert plan["step_seconds"] == pytest.approx(plan["flops_per_step"] / (0.4 * 4 * 197e12))


def test_counted_flops_are_near_xlas():
    work = planning.workload(configure.resolve(bindings=ONE_LAYER), (40, 24))
    model = shard_run(work.config, work.source, work.config.method(), None)
    lanes = model.model.lanes(work.corpus.inputs[0], work.corpus.targets[0])
    lengths = {"inputs": 40, "targets": 24}
    batch = tiny.pack([[lanes]], lengths)
    forward = jax.jit(lambda weights: model.model.bind(weights).loss(batch, None))
    counted = forward.lower(dict(model.layout)).cost_analysis()["flops"]
    assert model.model.forward_flops(lengths) == pytest.approx(counted, rel=0.02)


def test_a_plan_counts_the_compiled_steps_memory():
    small = [*ONE_LAYER, "T5.vocab_size=1024", "T5.width=128", "T5.mlp_width=128", "T5.heads=2"]
    work = planning.workload(configure.resolve(bindings=small), (16, 16))
    plan = planning.plan(work, jax.devices(), GIB)
    # Weights, Adam's two slots and the gradients' sum, at the least.
    assert plan["fits"] and 16 * plan["parameters"] < plan["bytes_per_device"] < GIB / 16


@needs_libtpu
def test_the_smallest_slice_that_fits_is_named(cgen, monkeypatch):
    """Compiling 11B takes minutes, so the compiler is taken to need two copies of the gradients."""
    monkeypatch.setattr(
        planning, "_working_bytes", lambda step, _: planning._bytes(step.optimizer_layout)
    )
    outcome = cgen("plan", "--model", "t5-11b", "--tpu", "v5litepod-8")
    lines = dict(line.split(None, 1) for line in outcome.out.splitlines())
    # 11.3e9 weights at 20 bytes are 211 GiB, and a chip has 16.
    assert (lines["fits"], lines["smallest"]) == ("no, on v5litepod-8", "v5litepod-16")


@needs_libtpu
@pytest.mark.parametrize(
    ("model", "method", "generation", "topology", "memory", "mesh"),
    [
        ("t5-base", "finetune", "v4", (2, 2, 2), 32, (8, 1, 1)),
        ("t5-3b", "finetune", "v5p", (2, 2, 2), 95, (2, 4, 1)),
        ("t5-11b", "prompt", "v6e", (4, 4), 32, (2, 8, 1)),
        ("palm-62b", "finetune", "v3", (8, 8), 16, (1, 128, 1)),
    ],
)
def test_weights_are_sharded_as_far_as_needed(model, method, generation, topology, memory, mesh):
    config = configure.resolve(bindings=[f"Run.model={model}", f"Run.method={method}"])
    devices = planning.absent_devices(generation, topology)
    source = planning.workload(config, (1, 1)).source
    laid = shard_run(config, source, config.method(), None, devices=devices, memory=memory * GIB)
    assert tuple(laid.placement.mesh.shape.values()) == mesh
    assert bool(planning._large_replicated(laid)) == (mesh[1] == 1)
