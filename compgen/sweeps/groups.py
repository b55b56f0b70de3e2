"""Which cells train together. It depends on the grid and the devices, and not on what is done."""

import collections
import contextlib
import functools
import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from compgen import lookup
from compgen.config import rules
from compgen.config.settings import Config
from compgen.errors import UserError
from compgen.models.compressing import compressed
from compgen.models.pretrained.huggingface import hub, reading
from compgen.models.source import Source
from compgen.models.tokenizers.words import WordTokenizer
from compgen.runs.systems import network, scratch, sources
from compgen.runs.systems.placing import shard_run
from compgen.runs.training.grouping import group_key
from compgen.sweeps.jobs import Job
from compgen.training import mesh
from compgen.training.corpus import Corpus
from compgen.training.mesh import Load
from compgen.training.sharded import ShardedModel

# A guess at what `_measured` would give, for data that has not been read.
_USUAL = 1_000, 32, 32
_DECODING_STEPS = 60  # A cell that only decodes takes about as long as so many training steps.
_CHARACTERS_PER_TOKEN = 3
# A group takes as long as its largest cell, so none in it has under this share of that one's work.
_LEAST_SHARE = 1 / 3


class Plan(NamedTuple):
    groups: list[list[str]]  # Cells by name. Groups are in the order of their first cells.
    flops: dict[str, float]  # Roughly, of each cell, for the time that is left.


def plan(jobs: Sequence[Job], size: int | None, workers: int = 1, *, weighs: bool = True) -> Plan:
    """`size` is the most cells of a group, or None to choose it. No weights are read.

    Unless it `weighs` them, a cell that is the only one of its kind is not looked at.
    """
    if workers > 1 and not _can_be_shared():
        raise UserError(
            f"Sweep.workers is {workers}, but processes can share only one host's CPU or a single "
            "GPU. Give --gin.Sweep.workers=1."
        )
    kinds: dict[Hashable, dict[str, Config]] = collections.defaultdict(dict)
    for job in jobs:
        kinds[job.rank, group_key(job.config) or job.name][job.name] = job.config
    groups, flops = [], dict[str, float]()
    for cells in kinds.values():
        found = [[name] for name in cells]
        with contextlib.suppress(UserError):  # A cell that can't be opened says so when it runs.
            found, work = _divide(cells, size, workers) if weighs or found[1:] else (found, {})
            flops |= {name: _flops(each) for name, each in work.items()}
        groups += found
    order = {job.name: number for number, job in enumerate(jobs)}
    groups = [sorted(group, key=order.__getitem__) for group in groups]
    usual = statistics.median(flops.values()) if flops else 1.0
    return Plan(sorted(groups, key=lambda g: order[g[0]]), dict.fromkeys(order, usual) | flops)


def _can_be_shared() -> bool:
    """A TPU takes one process, and processes on the same several GPUs would wait for each other."""
    if jax.default_backend() == "cpu":
        return jax.process_count() == 1
    return jax.default_backend() == "gpu" and jax.device_count() == 1


def _divide(
    cells: Mapping[str, Config], size: int | None, workers: int
) -> tuple[list[list[str]], dict[str, Load]]:
    """The data is read only if the model is small enough for a group."""
    sharded = _sharded(next(iter(cells.values())))
    work = {name: _load(config, sharded, reads=False) for name, config in cells.items()}
    if not sharded.trainable or len(cells) == 1 or (size or _size(sharded, work)) == 1:
        return [[name] for name in cells], work
    for name, config in cells.items():
        with contextlib.suppress(UserError):
            work[name] = _load(config, sharded, reads=True)
    if size:
        return list(mesh.even_parts(list(cells), size)), work
    groups, left = list[list[str]](), work
    while left:
        bound = _LEAST_SHARE * max(_flops(each) for each in left.values())
        alike = {name: each for name, each in left.items() if _flops(each) >= bound}
        most = min(_size(sharded, alike), math.ceil(len(alike) / workers))  # Each worker gets some.
        groups += mesh.even_parts(list(alike), most, sharded.placement.replicas)
        left = {name: each for name, each in left.items() if name not in alike}
    return groups, work


def _size(sharded: ShardedModel, work: Mapping[str, Load]) -> int:
    return mesh.group_size(sharded.placement, max(each.step_flops for each in work.values()))


def _sharded(config: Config) -> ShardedModel:
    choice, method = config.model_choice, config.method()
    if scratch.depends_on_data(choice):
        scratch.check(choice, method)
        examples = (
            e for part in lookup.parts(config.run.task) for e in part.benchmark.examples("train")
        )
        source = scratch.open_model(choice, list(examples))
    elif choice.architecture or (hub.is_hub_id(choice.name) and not Path(choice.name).exists()):
        shape = choice.architecture or reading.rough_architecture(choice.name)
        # No text is read, so any tokenizer will do.
        source = compressed(Source(shape, WordTokenizer.of([]), None, ""), choice.compression)
    else:
        source = sources.open_model(choice, method)
    return shard_run(config, source, method, None)


def _load(config: Config, sharded: ShardedModel, *, reads: bool) -> Load:
    """Estimates a cell's work as its run will, but from one example of the usual length."""
    train = rules.with_effort(config, network.usual_effort()).train
    rows, *lengths = _measured(config.run.task) if reads else _USUAL
    steps, batch_size = rules.length(train, min(rows, train.examples or rows))
    if not sharded.trainable:
        steps = _DECODING_STEPS
    inputs, targets = ([np.ones(length, np.int32)] for length in lengths)
    flops = Corpus(inputs, targets, [1], [1.0]).step_flops(sharded.model, batch_size)
    return Load(steps=steps, step_flops=flops)


def _flops(load: Load) -> float:
    return load.steps * load.step_flops


@functools.cache
def _measured(task: str) -> tuple[int, int, int]:
    """Returns a task's number of training examples, and their usual input's and target's tokens."""
    examples = [e for part in lookup.parts(task) for e in part.benchmark.examples("train")]
    characters = sum(len(e.input) for e in examples), sum(len(e.target) for e in examples)
    inputs, targets = (1 + n // max(len(examples), 1) // _CHARACTERS_PER_TOKEN for n in characters)
    return len(examples), inputs, targets
