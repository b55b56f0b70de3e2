"""Importing this fills `seqio.TaskRegistry` with every benchmark. Nothing is downloaded."""

import os
from typing import Any

from compgen.tasks import quiet_tensorflow  # noqa: F401  # isort: skip

import seqio

from compgen.benchmarks import registry
from compgen.benchmarks.benchmark import Benchmark
from compgen.errors import UserError
from compgen.tasks.definitions import make_task
from compgen.tasks.vocabulary import vocabulary

__all__ = ["register", "register_tfds", "vocabulary"]


def register(name: str, folder: str | os.PathLike[str], **options: Any) -> seqio.Task:
    """Names a folder of your own, for compgen and SeqIO. `options` are the keys of task.json."""
    _check(name)
    return _add(registry.register(name, folder, **options))


def register_tfds(
    name: str, dataset: str, *, input: str, target: str, **options: Any
) -> seqio.Task:
    """Makes a task of two text fields of a TensorFlow Datasets data set."""
    _check(name)
    return _add(registry.register_tfds(name, dataset, input=input, target=target, **options))


def _check(name: str) -> None:
    if name in seqio.TaskRegistry.names() or name in seqio.MixtureRegistry.names():
        raise UserError(f"There is already a task called {name!r}.")
    if not name.replace(".", "_").replace(":", "_").replace("_", "a").isalnum():
        raise UserError(f"SeqIO allows only letters, digits and _.: in a name, and not {name!r}.")


def _add(benchmark: Benchmark) -> seqio.Task:
    task = make_task(benchmark)
    seqio.TaskRegistry.add_provider(task.name, task)
    return task


for _name in registry.names():
    if _name not in seqio.TaskRegistry.names():  # The user's own task keeps its name.
        _add(registry.find(_name))
