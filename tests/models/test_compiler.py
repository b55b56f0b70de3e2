import json
import types
import uuid
from pathlib import Path

import jax
import numpy as np
import pytest

from compgen.models import compiler


@pytest.fixture
def options(monkeypatch):
    """Gives a CPU options of its own, as a GPU has."""

    def given(**wanted):
        monkeypatch.setitem(compiler.OPTIONS, "cpu", wanted)
        compiler.options.cache_clear()

    yield given
    compiler.options.cache_clear()


def test_this_jax_knows_the_gpus_options_and_a_tpu_gets_none(options):
    options()
    assert compiler.options("gpu") == {
        "xla_gpu_autotune_level": 0,
        "xla_gpu_enable_triton_gemm": False,
        "xla_gpu_deterministic_ops": True,
    }
    assert compiler.options("tpu") == {}


def test_options_reach_the_compiler_and_an_unknown_one_stops_nothing(options, tmp_path):
    options(xla_dump_to=str(tmp_path), xla_of_another_version=1)
    assert compiler.jit(lambda x: 3 * x + len(str(tmp_path)))(np.int32(0)) == len(str(tmp_path))
    assert list(tmp_path.iterdir())
    assert compiler.options("cpu").keys() == {"xla_dump_to"}


def test_the_users_own_flag_wins(options, monkeypatch):
    options()
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_autotune_level=4 --xla_gpu_deterministic_ops=false")
    assert compiler.options("gpu") == {"xla_gpu_enable_triton_gemm": False}


def test_only_the_backward_calls_of_cudnn_are_marked_and_only_meanwhile():
    from jax._src.cudnn import fused_attention_stablehlo as cudnn
    from jax.extend.mlir import ir
    from jax.interpreters import mlir

    def is_marked(is_bwd):
        with mlir.make_ir_context():
            sizes = (2, 4, 64, 64, ir.BF16Type.get(), 1.0, 0, 0.0, cudnn.MaskType.NO_MASK, 0)
            text = cudnn.create_dot_product_attention_backend_config(
                *sizes, None, 1, False, is_bwd=is_bwd
            )
        return json.loads(text)["cudnn_fmha_backend_config"].get("force_deterministic", False)

    with compiler.deterministic_attention(types.SimpleNamespace(platform="gpu")):
        assert (is_marked(False), is_marked(True)) == (False, True)
    assert not is_marked(True)


@pytest.mark.parametrize(("own", "expected"), [(1.0, 0), (7.0, 7)])
def test_quick_programs_are_cached_unless_the_user_says_otherwise(own, expected, monkeypatch):
    name = "jax_persistent_cache_min_compile_time_secs"
    before, folder = jax.config.values[name], jax.config.values["jax_compilation_cache_dir"]
    monkeypatch.delenv(name.upper())
    jax.config.update(name, own)
    try:
        compiler.cache_in("elsewhere")
        assert jax.config.values[name] == expected
        assert jax.config.values["jax_compilation_cache_dir"] == folder
    finally:
        jax.config.update(name, before)


def test_a_cached_program_that_was_cut_short_is_replaced_without_a_warning(recwarn):
    compiler.cache_in("elsewhere")
    number = uuid.uuid4().int % 1000

    def run():
        def cut_short(x):
            return x + number

        assert jax.jit(cut_short)(1) == 1 + number

    cache = Path(jax.config.values["jax_compilation_cache_dir"])
    for earlier in cache.glob("jit_cut_short-*"):  # The suite's cache outlives a run of it.
        earlier.unlink()
    run()
    (entry,) = cache.glob("jit_cut_short-*")
    entry.write_bytes(cut := entry.read_bytes()[:100])
    run()
    assert len(entry.read_bytes()) > len(cut)
    run()
    assert not recwarn.list
