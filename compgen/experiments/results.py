"""The contents of results.json, apart from the scores."""

import importlib.metadata
import math
import platform
from collections.abc import Mapping
from typing import Any

import jax

from compgen.data.examples import fingerprint
from compgen.experiments.config.settings import Config
from compgen.experiments.placed import Placed
from compgen.experiments.stages import Stages
from compgen.experiments.task_data import TaskData
from compgen.models.network import Numerics
from compgen.models.source import Architecture
from compgen.models.weights import Layout
from compgen.training.checkpoints import Progress
from compgen.training.meter import shares

_PACKAGES = ("compgen", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "tokenizers")


def count(layout: Layout) -> int:
    return sum(math.prod(array.shape) for array in layout.values())


def parameters(architecture: Architecture) -> int:
    """With no soft prompt and no adapters."""
    return sum(map(math.prod, architecture.build(Numerics()).shapes().values()))


def training_summary(
    config: Config, progress: Progress, stages: Stages | None, placed: Placed
) -> dict[str, Any]:
    times = progress.busy_seconds, progress.waited_seconds
    examples = progress.step * config.train.batch_size
    return {
        "steps": progress.step,
        "selected_step": progress.selected_step,
        "stopped_early": progress.stopped_early,
        "batch_size": config.train.batch_size,
        "learning_rate": config.optimizer.learning_rate,
        "examples": examples,
        "seconds": progress.seconds,
        "examples_per_second": examples / progress.seconds,
        "tokens_per_second": progress.tokens / progress.seconds,
        "utilisation": progress.ideal_seconds / progress.seconds,
        **shares(progress.flops, *times, placed.published_flops),
        "compile_seconds": progress.compile_seconds,
        **({"stages": stages.summary()} if stages and config.train.stages else {}),
    }


def model_name(config: Config) -> str:
    return config.run.model + ("" if config.model.pretrained else " (random weights)")


def provenance(
    data: TaskData, placed: Placed | None, truncated: Mapping[str, int]
) -> dict[str, Any]:
    found: dict[str, Any] = {
        "versions": {
            "python": platform.python_version(),
            **{name: importlib.metadata.version(name) for name in _PACKAGES},
        },
        "data": data.checksums(),
        "train_data": fingerprint(e for part in data.parts for e in data.training(part))
        if data.trains
        else None,
        "truncated_inputs": dict(truncated),
    }
    if placed:
        found["devices"] = {
            "kind": jax.devices()[0].device_kind,
            "count": jax.device_count(),
            "hosts": jax.process_count(),
            "mesh": dict(placed.placement.mesh.shape),
            "dtype": placed.model.numerics.dtype,
        }
    return found
